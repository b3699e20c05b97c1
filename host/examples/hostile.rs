//! The real host around a guest that tries to get out. Only the tests build it.

fn main() {
    kubectl_applycrd::main(kubectl_applycrd::embedded_guest!("hostile-guest"))
}
