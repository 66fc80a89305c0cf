/// SplitMix64. It is spelled out here because orders and crops must stay the same from release to release, which
/// `rand` does not promise.
#[derive(Clone, Copy, Debug)]
pub struct Random(u64);

impl Random {
    #[inline]
    pub fn new(seed: u64) -> Self {
        Self(seed)
    }

    /// An unrelated stream for each `key`, reached without drawing the others.
    #[must_use]
    #[inline]
    pub fn child(mut self, key: u64) -> Self {
        Self(Self(self.bits() ^ key).bits())
    }

    #[inline]
    pub fn bits(&mut self) -> u64 {
        self.0 = self.0.wrapping_add(0x9e37_79b9_7f4a_7c15);
        let mixed = (self.0 ^ (self.0 >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
        let mixed = (mixed ^ (mixed >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
        mixed ^ (mixed >> 31)
    }

    /// Uniform in `low..high`.
    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * ((self.bits() >> 11) as f64 / (1u64 << 53) as f64)
    }

    /// Uniform in `0..count`.
    pub fn below(&mut self, count: u64) -> u64 {
        ((u128::from(self.bits()) * u128::from(count)) >> 64) as u64
    }
}
