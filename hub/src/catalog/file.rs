//! The catalog from a file, whole in memory, and read again when it changes.

use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::Context;
use metergate_text::text;
use parking_lot::{Mutex, RwLock};

use super::rules::Rules;
use super::{Catalog, Device, Entries, Gateways};

pub(super) struct FileCatalog {
    path: PathBuf,
    index: RwLock<Index>,
    stamps: Mutex<Stamps>,
}

struct Index {
    devices: HashMap<String, Arc<[Device]>>,
    tenants: HashMap<String, Arc<[Device]>>,
    gateways: Arc<Gateways>,
}

/// The inode, the size and the time of the last change.
type Stamp = (u64, u64, i64, i64);

struct Stamps {
    read: Stamp,
    seen: Stamp,
}

impl FileCatalog {
    pub(super) fn open(path: &Path) -> anyhow::Result<Self> {
        let stamp = stamp(path)?;
        Ok(Self {
            path: path.to_owned(),
            index: RwLock::new(Index::new(&Entries::read(path)?)),
            stamps: Mutex::new(Stamps { read: stamp, seen: stamp }),
        })
    }
}

impl Catalog for FileCatalog {
    fn devices(&self, id: &str) -> anyhow::Result<Arc<[Device]>> {
        Ok(self.index.read().devices.get(id).cloned().unwrap_or_default())
    }

    fn tenant(&self, tenant: &str) -> anyhow::Result<Arc<[Device]>> {
        Ok(self.index.read().tenants.get(tenant).cloned().unwrap_or_default())
    }

    fn gateways(&self) -> anyhow::Result<Arc<Gateways>> {
        Ok(self.index.read().gateways.clone())
    }

    fn refresh(&self) -> anyhow::Result<bool> {
        let (now, mut stamps) = (stamp(&self.path)?, self.stamps.lock());
        // Half a file can be a valid catalog, so it must have stood still since the last look.
        if std::mem::replace(&mut stamps.seen, now) != now || stamps.read == now {
            return Ok(false);
        }
        let index = Index::new(&Entries::read(&self.path)?);
        if stamp(&self.path)? != now {
            return Ok(false);
        }
        (*self.index.write(), stamps.read) = (index, now);
        Ok(true)
    }
}

impl Index {
    fn new(entries: &Entries) -> Self {
        let models = entries.models.iter();
        let models: HashMap<_, _> =
            models.map(|(name, model)| (name, Arc::new(Rules::of_model(name, model)))).collect();
        let model =
            |name: &Option<String>| name.as_ref().and_then(|name| models.get(name)).cloned();
        let (mut gateways, [mut devices, mut tenants]) =
            (Gateways::default(), <[HashMap<String, Vec<_>>; 2]>::default());
        entries
            .gateways
            .iter()
            .for_each(|(id, it)| gateways.add_trusted(id, &it.tenant, model(&it.model)));
        for (id, entry) in entries.devices() {
            let device = Device::new(id, entry, model(&entry.model), &gateways);
            tenants.entry(entry.tenant.clone()).or_default().push(device.clone());
            devices.entry(id.to_owned()).or_default().push(device);
            gateways.all.insert((entry.tenant.clone(), entry.gateway.clone()));
        }
        let [devices, tenants] = [devices, tenants]
            .map(|all| all.into_iter().map(|(key, it)| (key, it.into())).collect());
        Self { devices, tenants, gateways: Arc::new(gateways) }
    }
}

fn stamp(path: &Path) -> anyhow::Result<Stamp> {
    let file = path
        .metadata()
        .with_context(|| text!("cannot read {path}", "无法读取 {path}", path = path.display()))?;
    Ok((file.ino(), file.size(), file.ctime(), file.ctime_nsec()))
}
