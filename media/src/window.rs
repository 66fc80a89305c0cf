use crate::Random;

/// Apart from the numbers that decide a crop.
const WINDOW_STREAM: u64 = 0;

/// Which part of a recording is taken, if it is longer than wanted.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Window {
    #[default]
    Start,
    Center,
    Random,
}

impl Window {
    /// How much of `surplus` lies before the window.
    pub(crate) fn offset(self, surplus: u64, random: Random) -> u64 {
        match self {
            Self::Start => 0,
            Self::Center => surplus / 2,
            Self::Random => random.child(WINDOW_STREAM).below(surplus.saturating_add(1)),
        }
    }
}
