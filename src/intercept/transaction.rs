use parking_lot::Mutex;

use super::publication::{Attempt, Publication};

/// Publishes past this many in one transaction are sent as ever, but raise no findings here.
const MAX_PENDING: usize = 10_000;

/// Keeps the publications of a broker's transaction unsettled until it ends.
#[derive(Debug, Default)]
pub struct Transaction {
    /// What the open transaction has claimed, if one is open.
    open: Mutex<Option<Vec<Publication>>>,
    is_chained: bool,
}

impl Transaction {
    /// For a broker that begins the next transaction as soon as one ends, as AMQP does.
    pub fn chained() -> Self {
        Self {
            is_chained: true,
            ..Self::default()
        }
    }

    /// From now on, [`claim`](Self::claim) keeps what it is given.
    pub fn begin(&self) {
        self.open.lock().get_or_insert_default();
    }

    /// Takes a publication that the client has enqueued. Outside a transaction it comes back, to
    /// be settled by its confirm.
    pub fn claim(&self, publication: Publication) -> Option<Publication> {
        // This can call hooks, so it comes before the lock.
        let mut publication = publication.enqueued();
        let mut open = self.open.lock();
        match &mut *open {
            None => return Some(publication),
            Some(pending) if pending.len() < MAX_PENDING => {
                // If the transaction is dropped before it ends, it did not commit.
                publication.note(Attempt::Unsent);
                pending.push(publication);
            }
            Some(_) => {
                drop(open);
                publication.abandon();
            }
        }
        None
    }

    /// The commit is asked for, and has had no answer. If none ever comes, what was claimed is in
    /// doubt, and so counts as sent.
    pub fn committing(&self) {
        for publication in self.open.lock().iter_mut().flatten() {
            publication.note(Attempt::Sent);
        }
    }

    /// The broker has dropped the transaction, and opens no other. What was claimed has failed,
    /// unless it was [`committing`](Self::committing).
    pub fn lose(&self) {
        // Settling can call hooks, so it comes after the lock.
        let claimed = self.open.lock().take();
        drop(claimed);
    }

    /// Settles all that was claimed as sent.
    pub fn commit(&self) {
        self.end().into_iter().for_each(Publication::sent);
    }

    /// Settles all that was claimed as failed.
    pub fn abort(&self) {
        self.end().into_iter().for_each(Publication::failed);
    }

    fn end(&self) -> Vec<Publication> {
        let mut open = self.open.lock();
        let next = (self.is_chained && open.is_some()).then(Vec::new);
        std::mem::replace(&mut *open, next).unwrap_or_default()
    }
}
