//! `kubectl applycrd`. The guest named here is the only one that this binary can run.

fn main() {
    kubectl_applycrd::main(kubectl_applycrd::embedded_guest!("applycrd-guest"))
}
