/// With glibc's allocator, allocating is a fifth of the time at rest.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() {
    nodevouch_controller::main();
}
