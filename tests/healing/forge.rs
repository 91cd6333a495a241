//! Stamps that are well-formed and wrong, written as `docs/wire-format.md` says.

use antecede::{NodeId, Stamp};
use base64_simd::URL_SAFE_NO_PAD as BASE64;

pub(crate) const LAST_DATE: u64 = (1 << 40) - 1;
pub(crate) const DAY: u64 = 8_640_000;

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub(crate) node: NodeId,
    pub(crate) mark: u64,
    pub(crate) date: u64,
}

pub(crate) struct Forgery {
    name: String,
    sender: NodeId,
    pub(crate) entries: Vec<Entry>,
    /// From, to and age.
    pub(crate) floor: Vec<(u64, u64, u8)>,
    /// The date of the stamp that it started from.
    pub(crate) now: u64,
}

impl Forgery {
    pub(crate) fn of(stamp: &Stamp) -> Self {
        let clock = serde_json::to_value(stamp.clock()).unwrap();
        let entry = |it: &serde_json::Value| Entry {
            node: it["node"].as_str().unwrap().parse().unwrap(),
            mark: it["mark"].as_u64().unwrap(),
            date: it["date"].as_u64().unwrap(),
        };
        Self {
            name: stamp.name().to_owned(),
            sender: stamp.id().node,
            entries: clock["entries"]
                .as_array()
                .unwrap()
                .iter()
                .map(entry)
                .collect(),
            floor: Vec::new(),
            now: stamp
                .time()
                .duration_since(std::time::UNIX_EPOCH)
                .unwrap()
                .as_millis() as u64
                / 10,
        }
    }

    pub(crate) fn forgetting(mut self, from: u64, to: u64) -> Self {
        self.floor.push((from, to, 15));
        self
    }

    pub(crate) fn claiming(mut self, node: NodeId, counter: u64, age: u64, date: u64) -> Self {
        let mark = counter * 16 + age;
        self.entries.retain(|it| it.node != node);
        self.entries.push(Entry { node, mark, date });
        self
    }

    pub(crate) fn stamp(mut self) -> Stamp {
        self.entries.sort_by_key(|it| it.node);
        let date = |date: u64| date.to_le_bytes()[..5].to_vec();
        let id = |it: &Entry| u64::from_str_radix(&it.node.to_string(), 16).unwrap();
        let column =
            |cell: &dyn Fn(&Entry) -> Vec<u8>| self.entries.iter().flat_map(cell).collect();
        let highest = self.entries.iter().map(|it| it.mark).max().unwrap();
        let width = highest.ilog2() as usize / 8 + 1;
        let range = |&(from, to, age): &(u64, u64, u8)| [date(from), date(to), vec![age]].concat();
        let sender = self.entries.iter().position(|it| it.node == self.sender);
        let envelope = [
            bytes(self.name.into_bytes()),
            varint(sender.unwrap()),
            bytes(column(&|it| id(it).to_be_bytes()[1..].to_vec())),
            bytes(column(&|it| it.mark.to_le_bytes()[..width].to_vec())),
            date(0),
            bytes(column(&|it| date(it.date))),
            bytes(self.floor.iter().flat_map(range).collect()),
            vec![0],
        ];
        let header = format!("1.{}", BASE64.encode_to_string(envelope.concat()));
        header.parse().unwrap()
    }
}

fn varint(number: usize) -> Vec<u8> {
    match number {
        ..=250 => vec![number as u8],
        _ => [&[251], &(number as u16).to_le_bytes()[..]].concat(),
    }
}

fn bytes(content: Vec<u8>) -> Vec<u8> {
    [varint(content.len()), content].concat()
}
