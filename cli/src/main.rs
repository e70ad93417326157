fn main() {
    kubectl_nodevouch::main();
}
