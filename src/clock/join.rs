//! The element-wise maximum.

use std::cmp::Ordering;

use super::{Clock, Entry, Range};
use crate::NodeId;
use crate::date::Date;
use crate::id::IdBytes;
use crate::vector;

impl Clock {
    /// Merges the clock of a message. Ids that the floor accounts for stay out, unless they are
    /// the sender's: otherwise peers would teach each other the dead for ever.
    #[inline]
    pub(crate) fn merge(&mut self, other: &Self, sender: NodeId, now: Date) {
        self.floor.join(&other.floor, now);
        let newcomers = self.raise_shared(other, |own, entry| {
            entry.node == sender || !own.floor.includes(Range::life_of(entry))
        });
        self.adopt(other, &newcomers);
    }

    /// Takes the maximum, adopting the unknown ids that `admit` accepts.
    #[inline]
    pub(crate) fn join_if(&mut self, other: &Self, admit: impl Fn(Entry) -> bool) {
        // Any date is sound here, and a floor that reaches ahead is already kept apart.
        self.floor.join(&other.floor, 0);
        let newcomers = self.raise_shared(other, |_, entry| admit(entry));
        self.adopt(other, &newcomers);
    }

    /// Raises the entries that both clocks hold. Returns, for each admitted id that only `other`
    /// holds, where it belongs here and where it stands there.
    #[inline]
    fn raise_shared(
        &mut self,
        other: &Self,
        admit: impl Fn(&Self, Entry) -> bool,
    ) -> Vec<(usize, usize)> {
        let mut newcomers = Vec::new();
        let (mut here, mut there) = (0, 0);
        while let Some(theirs) = other.ids.get(there) {
            let ours = self.ids.get(here).map(NodeId::from_bytes);
            match ours.map_or(Ordering::Greater, |id| id.cmp(&NodeId::from_bytes(theirs))) {
                Ordering::Equal => {
                    let run = common_prefix(&self.ids[here..], &other.ids[there..]);
                    vector::raise(&mut self.marks[here..][..run], &other.marks[there..][..run]);
                    vector::raise(&mut self.dates[here..][..run], &other.dates[there..][..run]);
                    here += run;
                    there += run;
                }
                Ordering::Less => here += 1,
                Ordering::Greater => {
                    if admit(self, other.entry(there)) {
                        newcomers.reserve(other.len() - there);
                        newcomers.push((here, there));
                    }
                    there += 1;
                }
            }
        }
        newcomers
    }

    /// Inserts from the back, so that each entry moves once.
    #[inline]
    fn adopt(&mut self, other: &Self, newcomers: &[(usize, usize)]) {
        if newcomers.is_empty() {
            return;
        }
        let mut end = self.len();
        self.resize(end + newcomers.len());
        for (earlier, &(here, there)) in newcomers.iter().enumerate().rev() {
            let at = here + earlier;
            self.ids.copy_within(here..end, at + 1);
            self.marks.copy_within(here..end, at + 1);
            self.dates.copy_within(here..end, at + 1);
            self.ids[at] = other.ids[there];
            self.marks[at] = other.marks[there];
            self.dates[at] = other.dates[there];
            end = here;
        }
    }
}

/// Peers mostly hold the same ids, so this is usually one comparison of the whole column.
#[inline]
fn common_prefix(ours: &[IdBytes], theirs: &[IdBytes]) -> usize {
    let len = ours.len().min(theirs.len());
    if ours[len - 1] == theirs[len - 1]
        && ours[..len].as_flattened() == theirs[..len].as_flattened()
    {
        return len;
    }
    ours.iter().zip(theirs).take_while(|(a, b)| a == b).count()
}
