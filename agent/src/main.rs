fn main() {
    nodevouch_agent::main();
}
