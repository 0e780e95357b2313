//! Every device, by the catalog and by what its gateways have said of it.

mod inventory;
mod sites;

use std::collections::BTreeSet;
use std::sync::Arc;

use jiff::tz::TimeZone;
use metergate_consumption::{self as consumption, MAIN_TOTALS, Total};

pub(crate) use self::inventory::{ListedMeter, Listing};
use self::sites::{MAX_DEVICES_A_GATEWAY, Site, Sites};
use crate::catalog::{Catalog, Device, GatewayKey, Gateways, Rules};
use crate::message::Fault;
use crate::record::Head;
use crate::store::Store;

/// An error means that the catalog could not be asked.
pub(crate) struct Directory {
    pub(crate) catalog: Arc<dyn Catalog>,
    pub(crate) sites: Sites,
    /// For a gateway that has sent no inventory.
    pub(crate) usual_timezone: TimeZone,
}

/// How to read an accepted record's points.
pub(crate) struct Admission {
    pub(crate) rules: Arc<Rules>,
    /// Then a point needs no rule.
    pub(crate) is_trusted: bool,
    /// If its units hold for the record.
    pub(crate) listing: Option<Arc<Listing>>,
}

pub(crate) struct Described {
    pub(crate) tenant: String,
    pub(crate) gateway: String,
    pub(crate) billing: consumption::Device,
    pub(crate) groups: Vec<String>,
    /// False if its gateway has it disabled, or lists it no more.
    pub(crate) is_enabled: bool,
    pub(crate) timezone: TimeZone,
    pub(crate) billing_day: i8,
    pub(crate) rules: Arc<Rules>,
    pub(crate) is_trusted: bool,
    /// The newest, and the newest with dated meters.
    pub(crate) listing: Option<Arc<Listing>>,
    pub(crate) dated: Option<Arc<Listing>>,
}

impl Described {
    /// What a person may look for it by.
    pub(crate) fn names(&self) -> impl Iterator<Item = &str> {
        let undated = self.listing.iter().flat_map(|it| &it.device.meters).map(|it| &it.number);
        let numbers = self.billing.meters.iter().map(|it| &it.number).chain(undated);
        let names = numbers.chain([&self.billing.name]).flatten();
        names.chain([&self.billing.id, &self.gateway]).chain(&self.groups).map(String::as_str)
    }
}

impl Directory {
    pub(crate) fn new(
        catalog: Arc<dyn Catalog>,
        store: Arc<Store>,
        usual_timezone: TimeZone,
    ) -> Self {
        Self { catalog, sites: Sites::new(store), usual_timezone }
    }

    /// One that has lost its last device to another is still known, for its backlog's sake.
    pub(crate) fn has_gateway(&self, tenant: &str, gateway: &str) -> anyhow::Result<bool> {
        Ok(self.catalog.gateways()?.all.contains(&(tenant.to_owned(), gateway.to_owned()))
            || self.sites.with(tenant, gateway, |site| !site.sent.is_empty()) == Some(true))
    }

    pub(crate) fn gateways(&self, tenant: Option<&str>) -> anyhow::Result<Vec<GatewayKey>> {
        let gateways = self.catalog.gateways()?;
        Ok(gateways
            .all
            .iter()
            .filter(|it| tenant.is_none_or(|only| only == it.0))
            .cloned()
            .collect())
    }

    pub(crate) fn tenants(&self) -> anyhow::Result<BTreeSet<String>> {
        Ok(self.catalog.gateways()?.all.iter().map(|it| it.0.clone()).collect())
    }

    pub(crate) fn admit(&self, head: &Head) -> anyhow::Result<Result<Admission, Fault>> {
        let Head { tenant_id, gateway_id, device_id, .. } = head;
        let (gateways, devices) = (self.catalog.gateways()?, self.catalog.devices(device_id)?);
        let trust = gateways.trust(tenant_id, gateway_id);
        let site = self.sites.with(tenant_id, gateway_id, |site| {
            let is_since =
                site.about.as_ref().is_some_and(|it| head.ingest_ts >= Some(it.since_ts));
            let has_its_units = |it: &&Arc<Listing>| is_since || it.source.run_id == head.run_id;
            (
                site.sent.contains(device_id),
                site.sent.len(),
                site.listings.get(device_id).filter(has_its_units).cloned(),
            )
        });
        let (has_sent, count, listing) = site.unwrap_or_default();
        let rules = match (devices.iter().find(|it| it.tenant == *tenant_id), trust) {
            (Some(device), _) if device.gateway == *gateway_id || has_sent => {
                Ok(device.rules.clone())
            }
            (Some(Device { gateway, .. }), _) => Err(Fault::new(
                "wrong_gateway",
                format!(
                    "the catalog has {device_id:?} on gateway {gateway:?}, not on {gateway_id:?}"
                ),
            )),
            (None, Some(rules)) if has_sent || count < MAX_DEVICES_A_GATEWAY => Ok(rules.clone()),
            (None, Some(_)) => Err(Fault::new(
                "too_many_devices",
                format!("its gateway has {MAX_DEVICES_A_GATEWAY} devices already"),
            )),
            // Its gateway's own tenant must not learn which ids others have.
            (None, None) => {
                let is_own = gateways.all.contains(&(tenant_id.clone(), gateway_id.clone()));
                let is_anothers =
                    !is_own && (!devices.is_empty() || gateways.trusted.contains_key(gateway_id));
                Err(Fault::new(
                    if is_anothers { "wrong_tenant" } else { "unknown_device" },
                    format!("the catalog has no device {device_id:?} for tenant {tenant_id:?}"),
                ))
            }
        };
        Ok(rules.map(|rules| Admission { rules, is_trusted: trust.is_some(), listing }))
    }

    pub(crate) fn device(&self, tenant: &str, id: &str) -> anyhow::Result<Option<Described>> {
        let devices = self.catalog.devices(id)?;
        Ok(self.describe(
            &*self.catalog.gateways()?,
            tenant,
            id,
            devices.iter().find(|it| it.tenant == tenant),
        ))
    }

    /// Those of every tenant that have this id.
    pub(crate) fn namesakes(&self, id: &str) -> anyhow::Result<Vec<Described>> {
        let mut tenants =
            BTreeSet::from_iter(self.catalog.devices(id)?.iter().map(|it| it.tenant.clone()));
        tenants.extend(
            self.sites
                .tenants
                .read()
                .iter()
                .filter(|it| it.1.gateways.contains_key(id))
                .map(|it| it.0.clone()),
        );
        tenants.iter().filter_map(|tenant| self.device(tenant, id).transpose()).collect()
    }

    /// By id.
    pub(crate) fn devices(&self, tenant: &str) -> anyhow::Result<Vec<Described>> {
        Ok(self.some_devices(tenant, |_| true)?.collect())
    }

    /// By id. Each is described only when it is taken, so a page of many is cheap.
    pub(crate) fn some_devices<'a>(
        &'a self,
        tenant: &'a str,
        has_id: impl Fn(&str) -> bool,
    ) -> anyhow::Result<impl Iterator<Item = Described> + 'a> {
        let (gateways, entries) = (self.catalog.gateways()?, self.catalog.tenant(tenant)?);
        let listed = entries.iter().zip(0..).filter(|it| has_id(&it.0.id));
        let mut ids = Vec::from_iter(listed.map(|(it, at)| (it.id.clone(), Some(at))));
        if let Some(learnt) = self.sites.tenants.read().get(tenant) {
            ids.extend(learnt.gateways.keys().filter(|it| has_id(it)).map(|it| (it.clone(), None)));
        }
        // Of two with one id, that with an entry stays.
        ids.sort_unstable_by(|a, b| a.0.cmp(&b.0).then(b.1.cmp(&a.1)));
        ids.dedup_by(|a, b| a.0 == b.0);
        Ok(ids.into_iter().filter_map(move |(id, at): (String, Option<usize>)| {
            self.describe(&gateways, tenant, &id, at.map(|at| &entries[at]))
        }))
    }

    pub(crate) fn gateway_timezone(&self, (tenant, gateway): &GatewayKey) -> TimeZone {
        let own = self.sites.with(tenant, gateway, |site| site.timezone.clone());
        own.flatten().unwrap_or_else(|| self.usual_timezone.clone())
    }

    pub(crate) fn billing_day(&self, (tenant, gateway): &GatewayKey) -> i8 {
        let own = self.sites.with(tenant, gateway, |site| Some(site.about.as_ref()?.billing_day));
        own.flatten().unwrap_or(1)
    }

    /// That of a tenant's first gateway, for dates that are about no one device.
    pub(crate) fn timezone(&self, tenant: &str) -> anyhow::Result<TimeZone> {
        let mut known = self
            .gateways(Some(tenant))?
            .into_iter()
            .filter_map(|it| self.sites.with(tenant, &it.1, |site| site.timezone.clone())?);
        Ok(known.next().unwrap_or_else(|| self.usual_timezone.clone()))
    }

    fn describe(
        &self,
        gateways: &Gateways,
        tenant: &str,
        id: &str,
        entry: Option<&Device>,
    ) -> Option<Described> {
        let tenants = self.sites.tenants.read();
        let learnt = tenants.get(tenant);
        let names = learnt.and_then(|it| it.gateways.get(id)).into_iter().flatten();
        let is_believed = |(name, site): &(&String, &Site)| match entry {
            Some(entry) => entry.gateway == **name || site.sent.contains(id),
            None => gateways.trust(tenant, name).is_some(),
        };
        let sites = Vec::from_iter(names.filter_map(|name| Some((name, learnt?.sites.get(name)?))));
        // A gateway that it has left may still list it, and must not win by a restart.
        let rank = |(name, site): &&(&String, &Site)| {
            let listing = site.listings.get(id);
            let is_current = listing
                .zip(site.about.as_ref())
                .is_some_and(|(it, about)| it.source.ts >= about.whole_ts);
            let is_named = entry.is_some_and(|it| it.gateway == **name) && listing.is_some();
            (
                is_named,
                is_current && listing.is_some_and(|it| it.device.enabled != Some(false)),
                listing.map(|it| it.changed_ts),
            )
        };
        let newest = sites.iter().filter(|it| is_believed(it)).max_by_key(rank);
        let gateway = entry.map(|it| &it.gateway).or(newest.map(|it| it.0))?;
        let (listing, site) = (newest.and_then(|it| it.1.listings.get(id)), newest.map(|it| it.1));
        // Also those of a gateway that has since left the catalog.
        let past = sites
            .iter()
            .filter(|it| is_believed(it) || it.1.sent.contains(id))
            .filter_map(|it| it.1.listings.get(id));
        let dated = past
            .clone()
            .filter(|it| it.dated.is_some())
            .max_by_key(|it| it.dated.as_ref().map(|it| it.0));
        let site =
            learnt.and_then(|it| it.sites.get(gateway)).filter(|it| it.about.is_some()).or(site);
        let trust = gateways.trust(tenant, gateway);
        let rules = entry.map(|it| &it.rules).or(trust)?.clone();
        let mut billing = match listing {
            Some(it) => {
                it.device.billing(dated.and_then(|it| it.dated.as_ref()).map_or(&[], |it| &it.1))
            }
            None => {
                let totals = MAIN_TOTALS
                    .into_iter()
                    .filter(|it| rules.find(it).is_some())
                    .map(|name| Total { name, wraps_at: None });
                consumption::Device {
                    id: id.to_owned(),
                    totals: totals.collect(),
                    ..Default::default()
                }
            }
        };
        // A record with primary values has no ratio, so those that have one are from before the change.
        billing.is_primary &= !past.clone().any(|it| it.was_secondary);
        billing.totals.retain(|it| rules.find(it.name).map_or(trust.is_some(), |it| it.is_enabled));
        billing.name = entry.and_then(|it| it.name.clone()).or(billing.name);
        Some(Described {
            tenant: tenant.to_owned(),
            gateway: gateway.clone(),
            billing,
            groups: entry
                .and_then(|it| it.groups.clone())
                .or(listing.map(|it| it.device.groups.clone()))
                .unwrap_or_default(),
            is_enabled: listing.is_none() || newest.is_some_and(|it| rank(&it).1),
            timezone: site
                .and_then(|it| it.timezone.clone())
                .unwrap_or_else(|| self.usual_timezone.clone()),
            billing_day: site.and_then(|it| it.about.as_ref()).map_or(1, |it| it.billing_day),
            rules,
            is_trusted: trust.is_some(),
            listing: listing.cloned(),
            dated: dated.cloned(),
        })
    }
}
