fn main() -> std::process::ExitCode {
    metergate::main()
}
