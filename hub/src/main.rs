fn main() -> std::process::ExitCode {
    metergate_hub::main()
}
