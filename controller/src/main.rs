fn main() {
    nodevouch_controller::main();
}
