//! Objects that a writer builds while it waits for its turn, so that its turn is short.

use std::collections::HashMap;

use super::chunks::{self, Destination, Object};
use super::commission::{Built, Way};
use super::{Content, Cube, Provenance, Request};
use crate::base::workspace::Workspace;
use crate::base::{Result, pool};

#[derive(Debug)]
pub struct Prebuilt {
    folder: Workspace,
    /// By the identity of each object, whether it has bytes. Those are in a file of that name.
    objects: HashMap<String, bool>,
}

impl Cube {
    /// Builds in `folder` the objects of a write that hold nothing but its own cells. This needs no claim.
    pub fn prebuild(
        &self,
        request: &Request,
        contents: &[Content],
        provenance: &Provenance,
        folder: Workspace,
    ) -> Result<Prebuilt> {
        let changes = self.plan(&self.state()?.0.snapshot()?, request, contents, provenance)?;
        let all =
            chunks::objects(&changes)?.into_iter().map(|object| Ok(object.identity()?.map(|name| (object, name))));
        let (objects, names): (Vec<Object>, Vec<String>) = all.filter_map(Result::transpose).collect::<Result<_>>()?;
        let destination = Destination { store: &*self.store, reach: &self.reach, way: Way::SendBack };
        let have_bytes = chunks::build(&objects, request, destination, |nth, built| match built {
            Built::Here(Some(bytes)) => Ok(std::fs::write(folder.path().join(&names[nth]), &bytes.0).map(|()| true)?),
            _ => Ok(false),
        })?;
        Ok(Prebuilt { folder, objects: names.into_iter().zip(have_bytes).collect() })
    }
}

/// As [`chunks::build`], but what the request has built already is taken as it is.
pub fn build<T: Send>(
    objects: &[Object],
    request: &Request,
    destination: Destination,
    put: impl Fn(usize, Built) -> Result<T> + Sync,
) -> Result<Vec<T>> {
    let Some(prebuilt) = &request.prebuilt else { return chunks::build(objects, request, destination, put) };
    let names = objects.iter().map(Object::identity).collect::<Result<Vec<_>>>()?;
    let has_bytes = |nth: usize| prebuilt.objects.get(names[nth].as_ref()?).copied();
    let (ready, others): (Vec<usize>, Vec<usize>) = (0..objects.len()).partition(|&nth| has_bytes(nth).is_some());
    let hand_over = |&nth: &usize| {
        let file =
            names[nth].as_ref().filter(|_| has_bytes(nth) == Some(true)).map(|name| prebuilt.folder.path().join(name));
        put(nth, Built::Here(file.map(std::fs::read).transpose()?.map(Into::into)))
    };
    let handed = if destination.store.is_remote() {
        pool::map_waiting(&ready, hand_over)?
    } else {
        pool::map(&ready, hand_over)?
    };
    let rest = Vec::from_iter(others.iter().map(|&nth| objects[nth].clone()));
    let built = chunks::build(&rest, request, destination, |nth, built| put(others[nth], built))?;
    let mut all = Vec::from_iter(ready.into_iter().zip(handed).chain(others.iter().copied().zip(built)));
    all.sort_by_key(|(nth, _)| *nth);
    Ok(all.into_iter().map(|(_, result)| result).collect())
}
