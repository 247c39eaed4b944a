//! Work that joins a run's commit and is no file, such as rows for a database.

use crate::fault::Result;

/// Work that a step has prepared and nobody can see yet. The step hands it to its run with
/// `Context::enlist`. It is published after the run is decided and before any of the run's files.
/// Dropping it takes the work back.
///
/// Prepared work does not outlive its process. So if a crash or a fault leaves open whether it was
/// published, the run is made again from its inputs. The step must therefore store each input's
/// `Context::delivery_key` as part of the work, and pass over an input whose key it finds stored.
pub trait Transaction: Send {
    /// Makes the work visible and durable. Whatever could refuse it must have been tried while the
    /// step prepared it. It must not wait for another run, since the commit of others waits for it.
    fn publish(self: Box<Self>) -> Result<()>;
}
