/// Runs `work` compiled for the widest vectors that this processor has. All that is to be so compiled, the closure
/// included, must be `#[inline(always)]`. Other architectures have their vectors in the baseline.
#[inline(always)]
pub(super) fn widest<R>(work: impl FnOnce() -> R) -> R {
    #[cfg(target_arch = "x86_64")]
    {
        #[target_feature(enable = "avx512f,avx512dq,avx512vpopcntdq,popcnt")]
        fn avx512<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        #[target_feature(enable = "avx2,popcnt")]
        fn avx2<R>(work: impl FnOnce() -> R) -> R {
            work()
        }
        if is_x86_feature_detected!("avx512dq") && is_x86_feature_detected!("avx512vpopcntdq") {
            // SAFETY: the processor has these features, and those that they build on.
            return unsafe { avx512(work) };
        }
        if is_x86_feature_detected!("avx2") && is_x86_feature_detected!("popcnt") {
            // SAFETY: as above.
            return unsafe { avx2(work) };
        }
    }
    work()
}
