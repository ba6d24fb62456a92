#[global_allocator]
static ALLOCATOR: rhain::MeteredAllocator = rhain::MeteredAllocator;

fn main() -> std::process::ExitCode {
    rhain::command_line()
}
