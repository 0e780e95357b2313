//! Has the linker send some calls of C libraries through `src/libc_wraps`.

// Zig takes the option only in this form.
fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    println!("cargo::rustc-link-arg=-Wl,-wrap,getaddrinfo");
    println!("cargo::rustc-link-arg=-Wl,-wrap,rd_kafka_new");
    println!("cargo::rustc-link-arg=-Wl,-wrap,ZSTD_createCStream");
    println!("cargo::rustc-link-arg=-Wl,-wrap,ZSTD_freeCStream");
    let is = |name, value| std::env::var(name).is_ok_and(|it| it == value);
    if is("CARGO_CFG_TARGET_ENV", "musl") && is("CARGO_CFG_TARGET_POINTER_WIDTH", "32") {
        println!("cargo::rustc-link-arg=-Wl,-wrap,clock_gettime");
    }
}
