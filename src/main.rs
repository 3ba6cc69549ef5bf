fn main() -> std::process::ExitCode {
    outrigger::main()
}
