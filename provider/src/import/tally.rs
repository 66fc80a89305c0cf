//! Many cases of one oddity as one message.

const EXAMPLES: usize = 3;

#[derive(Default, serde::Serialize, serde::Deserialize)]
pub(super) struct Tally {
    count: usize,
    examples: Vec<String>,
}

impl Tally {
    /// Counts `count` cases, which may be none.
    pub fn add(&mut self, count: usize, example: impl FnOnce() -> String) {
        self.count += count;
        if count > 0 && self.examples.len() < EXAMPLES {
            self.examples.push(example());
        }
    }

    pub fn merge(&mut self, other: Self) {
        self.count += other.count;
        self.examples.extend(other.examples);
        self.examples.truncate(EXAMPLES);
    }

    /// `None` if there was no case.
    pub fn told(&self, what: &str) -> Option<String> {
        let more = self.count - self.examples.len();
        let more = if more == 0 { String::new() } else { format!(" and {more} more") };
        (self.count > 0).then(|| format!("{what}: {}{more}", self.examples.join(", ")))
    }
}
