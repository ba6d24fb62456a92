//! HDF5's links can make any graph of groups. The parser and the library both follow them as if they made a tree.

use std::collections::HashMap;

use hdf5_reader::group::Group;

use crate::base::{Error, budget, error};
use crate::raw::{DEEPEST_GROUP, MOST_MEMBERS};

/// Why the groups cannot be followed, if they cannot. A failure to read them is the outer error.
pub fn objection(root: &Group) -> hdf5_reader::error::Result<Option<Error>> {
    match Walk::default().size(root) {
        Ok(_) => Ok(None),
        Err(Halt::Refused(error)) => Ok(Some(error)),
        Err(Halt::Unreadable(cause)) => Err(cause),
    }
}

enum Halt {
    Refused(Error),
    Unreadable(hdf5_reader::error::Error),
}

/// What lies below a group, with each member counted once for every way to it.
#[derive(Clone, Copy)]
struct Size {
    members: usize,
    levels: usize,
}

#[derive(Default)]
struct Walk {
    /// By address. `None` for the groups that lead to the current one.
    sizes: HashMap<u64, Option<Size>>,
    path: Vec<String>,
}

impl Walk {
    fn size(&mut self, group: &Group) -> Result<Size, Halt> {
        budget::checkpoint().map_err(Halt::Refused)?;
        let size = match self.sizes.get(&group.address()) {
            Some(Some(size)) => *size,
            Some(None) => {
                let error = error!("the group `{}` is a link to a group that holds it", self.path.join("/"));
                return Err(Halt::Refused(error.help("remove the link, as with h5py")));
            }
            None if self.path.len() > DEEPEST_GROUP => Size { members: 0, levels: 0 },
            None => self.measure(group)?,
        };
        if self.path.len() + size.levels > DEEPEST_GROUP {
            return Err(Halt::Refused(error!("its groups nest more than {DEEPEST_GROUP} levels deep")));
        }
        if size.members > MOST_MEMBERS {
            return Err(Halt::Refused(error!("it has more than {MOST_MEMBERS} groups and variables")));
        }
        Ok(size)
    }

    fn measure(&mut self, group: &Group) -> Result<Size, Halt> {
        self.sizes.insert(group.address(), None);
        let (groups, variables) = group.member_names().map_err(Halt::Unreadable)?;
        // Listing the groups themselves also opens every variable.
        let children = if groups.is_empty() { Vec::new() } else { group.groups().map_err(Halt::Unreadable)? };
        let mut size = Size { members: groups.len() + variables.len(), levels: 0 };
        for child in &children {
            self.path.push(child.name().to_owned());
            let below = self.size(child)?;
            self.path.pop();
            size = Size { members: size.members + below.members, levels: size.levels.max(below.levels + 1) };
        }
        self.sizes.insert(group.address(), Some(size));
        Ok(size)
    }
}
