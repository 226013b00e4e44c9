//! Exhaustive fault injection on the simulated disk.

use docket_wal::sim::{Fault, SimDisk};

/// Injects `fault` at each disk operation of `run` in turn, and returns the number of operations.
///
/// `run` receives a copy of `initial_disk` and the index of the operation that will fail. `check`
/// then receives that disk after a power loss, the same index, and the value that `run` returned.
pub fn inject_fault_at_each_operation<T>(
    initial_disk: &SimDisk,
    fault: Fault,
    mut run: impl FnMut(&SimDisk, u64) -> T,
    mut check: impl FnMut(SimDisk, u64, T),
) -> u64 {
    let mut operation_index = 0;
    loop {
        let disk = initial_disk.fork_after_kill();
        disk.inject_fault_at(operation_index, fault);
        let output = run(&disk, operation_index);
        if disk.operation_count() <= operation_index {
            return operation_index;
        }
        check(disk.fork_after_power_loss(operation_index), operation_index, output);
        operation_index += 1;
    }
}
