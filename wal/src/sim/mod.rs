//! An in-memory [`Disk`] with fault injection, for crash tests.
//!
//! A power loss persists an arbitrary subset of the unsynced sectors and directory changes. A
//! failed sync loses sectors but leaves them readable from the cache, as Linux does. All random
//! choices are derived from a seed.

mod inode;

use std::{collections::BTreeMap, io, path::Path, sync::Arc};

use parking_lot::{Condvar, Mutex, MutexGuard};
use rand::{RngExt, SeedableRng, rngs::Xoshiro256PlusPlus};
use rustix::io::Errno;

use crate::disk::{Disk, DiskFile, OpenMode};
use inode::Inode;
pub use inode::SECTOR_BYTES;

/// A simulated directory. Clones share the same state.
#[derive(Clone)]
pub struct SimDisk(Arc<SharedState>);

/// A fault for [`SimDisk::inject_fault_at`]. The failed operation may take partial effect.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    /// The process crashes: the operation and all later operations fail.
    Crash,
    /// Only this operation fails, with `EIO`.
    IoError,
}

struct SharedState {
    state: Mutex<DiskState>,
    /// Notified when `are_syncs_blocked` changes.
    sync_condition: Condvar,
}

/// Maps a file name to an index in `DiskState::inodes`.
type Directory = BTreeMap<String, usize>;

#[derive(Clone)]
struct DiskState {
    rng: Xoshiro256PlusPlus,
    inodes: Vec<Inode>,
    /// The directory as a running process sees it.
    directory: Directory,
    /// The directory as of its last sync.
    durable_directory: Directory,
    unsynced_changes: Vec<DirectoryChange>,
    operation_count: u64,
    scheduled_fault: Option<ScheduledFault>,
    has_crashed: bool,
    is_locked: bool,
    are_syncs_blocked: bool,
    should_fail_reads: bool,
    capacity_bytes: u64,
}

#[derive(Clone, Copy)]
struct ScheduledFault {
    operation_index: u64,
    fault: Fault,
}

/// An atomic change to the directory.
#[derive(Clone)]
enum DirectoryChange {
    Create { name: String, inode_index: usize },
    Rename { old_name: String, new_name: String, inode_index: usize },
    Remove { name: String },
}

impl DirectoryChange {
    fn apply(&self, directory: &mut Directory) {
        match self {
            DirectoryChange::Create { name, inode_index } => {
                directory.insert(name.clone(), *inode_index);
            }
            DirectoryChange::Rename { old_name, new_name, inode_index } => {
                directory.remove(old_name);
                directory.insert(new_name.clone(), *inode_index);
            }
            DirectoryChange::Remove { name } => {
                directory.remove(name);
            }
        }
    }
}

impl SimDisk {
    /// Returns an empty disk of unlimited capacity whose random choices derive from `seed`.
    pub fn new(seed: u64) -> SimDisk {
        SimDisk::from_state(DiskState::new(seed))
    }

    /// Returns a disk on which `files`, a map from name to contents, are durable.
    pub fn from_files(files: BTreeMap<String, Vec<u8>>) -> SimDisk {
        let directory: Directory = files.keys().cloned().zip(0..).collect();
        SimDisk::from_state(DiskState {
            inodes: files.into_values().map(Inode::from_durable_bytes).collect(),
            durable_directory: directory.clone(),
            directory,
            ..DiskState::new(0)
        })
    }

    fn from_state(state: DiskState) -> SimDisk {
        SimDisk(Arc::new(SharedState { state: Mutex::new(state), sync_condition: Condvar::new() }))
    }

    fn lock_state(&self) -> MutexGuard<'_, DiskState> {
        self.0.state.lock()
    }

    /// Returns an independent copy of the disk as the next process would find it if this process
    /// were killed now. Unsynced data is still in the page cache.
    pub fn fork_after_kill(&self) -> SimDisk {
        SimDisk::from_state(self.lock_state().clone_for_new_process())
    }

    /// Returns an independent copy of the disk after a power loss now. `seed` selects the unsynced
    /// sectors and directory changes that persist.
    pub fn fork_after_power_loss(&self, seed: u64) -> SimDisk {
        let mut state = self.lock_state().clone_for_new_process();
        state.rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        for inode in &mut state.inodes {
            inode.write_back_randomly(&mut state.rng);
            inode.discard_cache();
        }
        for change in state.unsynced_changes.drain(..) {
            if state.rng.random() {
                change.apply(&mut state.durable_directory);
            }
        }
        state.directory.clone_from(&state.durable_directory);
        SimDisk::from_state(state)
    }

    /// Returns the number of writes, syncs and directory changes so far.
    pub fn operation_count(&self) -> u64 {
        self.lock_state().operation_count
    }

    /// Injects `fault` into the operation that starts when [`SimDisk::operation_count`] equals
    /// `operation_index`.
    pub fn inject_fault_at(&self, operation_index: u64, fault: Fault) {
        self.lock_state().scheduled_fault = Some(ScheduledFault { operation_index, fault });
    }

    /// Makes all later reads fail with `EIO`.
    pub fn inject_read_errors(&self) {
        self.lock_state().should_fail_reads = true;
    }

    /// Blocks every file sync while `is_blocked` is true.
    pub fn set_syncs_blocked(&self, is_blocked: bool) {
        self.lock_state().are_syncs_blocked = is_blocked;
        self.0.sync_condition.notify_all();
    }

    /// Limits the total size of all files to `capacity_bytes`.
    pub fn set_capacity(&self, capacity_bytes: u64) {
        self.lock_state().capacity_bytes = capacity_bytes;
    }

    /// Returns the name and contents of every file, including unsynced data.
    pub fn read_files(&self) -> BTreeMap<String, Vec<u8>> {
        let state = self.lock_state();
        let entries = state.directory.iter();
        entries.map(|(name, index)| (name.clone(), state.inodes[*index].cache.clone())).collect()
    }
}

impl DiskState {
    fn new(seed: u64) -> DiskState {
        DiskState {
            rng: Xoshiro256PlusPlus::seed_from_u64(seed),
            inodes: Vec::new(),
            directory: Directory::new(),
            durable_directory: Directory::new(),
            unsynced_changes: Vec::new(),
            operation_count: 0,
            scheduled_fault: None,
            has_crashed: false,
            is_locked: false,
            are_syncs_blocked: false,
            should_fail_reads: false,
            capacity_bytes: u64::MAX,
        }
    }

    fn clone_for_new_process(&self) -> DiskState {
        DiskState {
            operation_count: 0,
            scheduled_fault: None,
            has_crashed: false,
            is_locked: false,
            are_syncs_blocked: false,
            ..self.clone()
        }
    }

    /// Counts `operation` and calls it with the fault that is scheduled for it, if any. Returns
    /// `EIO` if there is a fault or the process has crashed.
    fn run_operation(
        &mut self,
        operation: impl FnOnce(&mut DiskState, Option<Fault>),
    ) -> io::Result<()> {
        if self.has_crashed {
            return Err(Errno::IO.into());
        }
        let fault = self
            .scheduled_fault
            .filter(|schedule| schedule.operation_index == self.operation_count)
            .map(|schedule| schedule.fault);
        self.operation_count += 1;
        self.has_crashed = fault == Some(Fault::Crash);
        operation(self, fault);
        if fault.is_some() { Err(Errno::IO.into()) } else { Ok(()) }
    }

    fn change_directory(&mut self, change: DirectoryChange) -> io::Result<()> {
        self.run_operation(|state, fault| {
            if fault.is_none() || state.rng.random() {
                change.apply(&mut state.directory);
                state.unsynced_changes.push(change);
            }
        })
    }

    fn find_inode_index(&self, name: &str) -> io::Result<usize> {
        self.directory.get(name).copied().ok_or_else(|| Errno::NOENT.into())
    }

    fn free_bytes(&self) -> u64 {
        let file_sizes = self.directory.values().map(|index| self.inodes[*index].get_size());
        self.capacity_bytes.saturating_sub(file_sizes.sum())
    }
}

struct DirectoryLockGuard(SimDisk);

impl Drop for DirectoryLockGuard {
    fn drop(&mut self) {
        self.0.lock_state().is_locked = false;
    }
}

impl Disk for SimDisk {
    fn path(&self) -> &Path {
        Path::new("simulated")
    }

    fn lock(&self) -> io::Result<Option<Box<dyn Send>>> {
        let was_locked = std::mem::replace(&mut self.lock_state().is_locked, true);
        if was_locked {
            return Ok(None);
        }
        Ok(Some(Box::new(DirectoryLockGuard(self.clone()))))
    }

    fn list_files(&self) -> io::Result<Vec<String>> {
        Ok(self.lock_state().directory.keys().cloned().collect())
    }

    fn open(&self, name: &str, mode: OpenMode) -> io::Result<Box<dyn DiskFile>> {
        let mut state = self.lock_state();
        if mode == OpenMode::Create {
            let inode_index = state.inodes.len();
            state.inodes.push(Inode::default());
            state.change_directory(DirectoryChange::Create { name: name.into(), inode_index })?;
        }
        Ok(Box::new(SimFile { disk: self.clone(), inode_index: state.find_inode_index(name)? }))
    }

    fn rename(&self, old_name: &str, new_name: &str) -> io::Result<()> {
        let mut state = self.lock_state();
        let inode_index = state.find_inode_index(old_name)?;
        state.change_directory(DirectoryChange::Rename {
            old_name: old_name.into(),
            new_name: new_name.into(),
            inode_index,
        })
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.lock_state().change_directory(DirectoryChange::Remove { name: name.into() })
    }

    fn sync(&self) -> io::Result<()> {
        self.lock_state().run_operation(|state, fault| {
            if fault.is_none() {
                state.unsynced_changes.clear();
                state.durable_directory.clone_from(&state.directory);
            }
        })
    }

    fn free_bytes(&self) -> io::Result<u64> {
        Ok(self.lock_state().free_bytes())
    }
}

struct SimFile {
    disk: SimDisk,
    inode_index: usize,
}

impl DiskFile for SimFile {
    fn read_size(&self) -> io::Result<u64> {
        Ok(self.disk.lock_state().inodes[self.inode_index].get_size())
    }

    fn read_exact_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let state = self.disk.lock_state();
        if state.should_fail_reads {
            return Err(Errno::IO.into());
        }
        let range = offset as usize..offset as usize + buffer.len();
        buffer.copy_from_slice(state.inodes[self.inode_index].cache.get(range).ok_or(Errno::IO)?);
        Ok(())
    }

    fn write_all_at(&self, bytes: &[u8], offset: u64) -> io::Result<()> {
        let mut state = self.disk.lock_state();
        let end_offset = offset + bytes.len() as u64;
        let added_bytes = end_offset.saturating_sub(state.inodes[self.inode_index].get_size());
        if added_bytes > state.free_bytes() {
            return Err(Errno::NOSPC.into());
        }
        state.run_operation(|state, fault| {
            let length = match fault {
                Some(_) => state.rng.random_range(0..=bytes.len()),
                None => bytes.len(),
            };
            state.inodes[self.inode_index].write(&bytes[..length], offset as usize);
        })
    }

    fn sync(&self) -> io::Result<()> {
        let mut state = self.disk.lock_state();
        self.disk.0.sync_condition.wait_while(&mut state, |state| state.are_syncs_blocked);
        state.run_operation(|state, fault| {
            let inode = &mut state.inodes[self.inode_index];
            match fault {
                None => inode.write_back_all(),
                Some(Fault::IoError) => inode.write_back_randomly(&mut state.rng),
                Some(Fault::Crash) => {}
            }
        })
    }
}
