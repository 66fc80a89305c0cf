//! The build assumes no more than the architecture's baseline, and picks wider instructions as it runs.

/// Runs `work` compiled for AVX2 and BMI2 where the processor has them. It and its loops must be inlined.
#[inline(always)]
pub(super) fn vectorised<T>(work: impl FnOnce() -> T) -> T {
    #[cfg(target_arch = "x86_64")]
    if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("bmi2") && is_x86_feature_detected!("movbe") {
        #[target_feature(enable = "avx2,bmi2,movbe")]
        fn with_avx2<T>(work: impl FnOnce() -> T) -> T {
            work()
        }
        // SAFETY: the processor has all three.
        return unsafe { with_avx2(work) };
    }
    work()
}
