use crate::Random;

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
    pub(crate) fn offset(self, surplus: u64, mut random: Random) -> u64 {
        match self {
            Self::Start => 0,
            Self::Center => surplus / 2,
            Self::Random => random.below(surplus.saturating_add(1)),
        }
    }
}
