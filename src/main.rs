//! The `chartup` command.

fn main() -> std::process::ExitCode {
    chartup::main()
}
