//! The `chartup` command.

// Rendering allocates many small values; with the system's allocator that is a third of its time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    chartup::main()
}
