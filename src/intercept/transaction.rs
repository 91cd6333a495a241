use parking_lot::Mutex;

use crate::Publication;

/// Publishes past this many in one transaction are sent as ever, but raise no findings here.
const MAX_PENDING: usize = 10_000;

/// Keeps the publications of a broker's transaction unsettled until it ends.
#[derive(Debug, Default)]
pub struct Transaction(Mutex<Option<Vec<Publication>>>);

impl Transaction {
    /// From now on, [`claim`](Self::claim) keeps what it is given.
    pub fn begin(&self) {
        self.0.lock().get_or_insert_default();
    }

    /// Takes a publication that the client has enqueued. Outside a transaction it comes back, to
    /// be settled by its confirm.
    #[inline]
    pub fn claim(&self, publication: Publication) -> Option<Publication> {
        match &mut *self.0.lock() {
            None => return Some(publication.enqueued()),
            Some(pending) if pending.len() < MAX_PENDING => pending.push(publication),
            Some(_) => publication.abandon(),
        }
        None
    }

    /// Settles all that was claimed. With `chained`, as on AMQP, the next transaction begins.
    pub fn end(&self, committed: bool, chained: bool) {
        let pending = {
            let mut open = self.0.lock();
            let next = (chained && open.is_some()).then(Vec::new);
            std::mem::replace(&mut *open, next)
        };
        for publication in pending.into_iter().flatten() {
            publication.settle(committed);
        }
    }
}
