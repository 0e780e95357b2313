//! `GET /v1/gateways`.

use std::collections::BTreeMap;

use axum::extract::{RawQuery, State};
use axum::{Extension, Json};
use metergate_support::clock::unix_ms;
use metergate_text::text;
use serde::Serialize;

use super::Hub;
use super::asked::{Asked, Search};
use super::gateway_problems::{DeviceCounts, Problem, Review};
use crate::blocking;
use crate::config::Grant;
use crate::parts::Overview;
use crate::realtime::State as GatewayState;
use crate::refusal::Refusal;

struct Selection {
    id: Option<String>,
    search: Search,
    problem: Option<Wanted>,
    is_worst_first: bool,
    /// How many come before the page.
    cursor: usize,
    limit: usize,
}

#[derive(Clone, Copy)]
enum Wanted {
    Any,
    One(Problem),
}

#[derive(Serialize)]
struct Entry {
    #[serde(flatten)]
    overview: Overview,
    problems: Vec<Problem>,
}

/// Of all the gateways that the token and `tenantId` reach, whatever the other filters.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Counts {
    total: usize,
    up: usize,
    with_problems: usize,
    problems: BTreeMap<Problem, usize>,
    devices: DeviceCounts,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Listing {
    gateways: Vec<Entry>,
    /// False if the store does not answer, so that gaps may be absent and counts old.
    gaps_complete: bool,
    counts: Counts,
    matching: usize,
    more: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    next: Option<String>,
}

pub(super) async fn list(
    State(hub): Hub,
    Extension(grant): Extension<Grant>,
    RawQuery(query): RawQuery,
) -> Result<Json<Listing>, Refusal> {
    let mut asked = Asked::new(query);
    let tenant = grant.scope(asked.one("tenantId")?)?;
    let wanted = |text: &str| match text {
        "any" => Some(Wanted::Any),
        _ => serde_json::from_value(text.into()).ok().map(Wanted::One),
    };
    let selection = Selection {
        id: asked.id("gatewayId")?,
        search: asked.search()?,
        problem: asked.parsed(
            "problem",
            text!("any, or one of a gateway's `problems`", " `any`，或网关的 `problems` 之一"),
            wanted,
        )?,
        is_worst_first: asked.is("order", "worst")?,
        cursor: asked.cursor(|it| it.parse().ok())?.unwrap_or(0),
        limit: asked.limit()?.unwrap_or(usize::MAX),
    };
    asked.end()?;
    let listing = blocking(move || {
        let gaps_complete = hub.parts.statuses.has_all_gaps();
        Ok(selection.apply(hub.parts.overviews(tenant.as_deref(), unix_ms())?, gaps_complete))
    });
    listing.await.map(Json).map_err(Refusal::catalog)
}

impl Selection {
    fn apply(&self, overviews: Vec<Overview>, gaps_complete: bool) -> Listing {
        let (mut counts, mut gateways) = (Counts::default(), Vec::new());
        for overview in overviews {
            let Review { problems, devices } = Review::of(&overview);
            counts.total += 1;
            counts.up += usize::from(overview.state == GatewayState::Up);
            counts.with_problems += usize::from(!problems.is_empty());
            counts.devices.add(devices);
            problems.iter().for_each(|it| *counts.problems.entry(*it).or_default() += 1);
            gateways.extend(Some(Entry { overview, problems }).filter(|it| self.takes(it)));
        }
        if self.is_worst_first {
            gateways.sort_by_key(|it| (it.problems.is_empty(), it.problems.first().copied()));
        }
        let (matching, end) = (gateways.len(), self.cursor.saturating_add(self.limit));
        Listing {
            gateways: gateways.into_iter().skip(self.cursor).take(self.limit).collect(),
            gaps_complete,
            counts,
            matching,
            more: end < matching,
            next: (end < matching).then(|| end.to_string()),
        }
    }

    fn takes(&self, Entry { overview, problems }: &Entry) -> bool {
        self.id.as_ref().is_none_or(|id| *id == overview.gateway_id)
            && self.search.finds([&*overview.gateway_id, &overview.tenant_id])
            && self.problem.is_none_or(|wanted| match wanted {
                Wanted::Any => !problems.is_empty(),
                Wanted::One(problem) => problems.contains(&problem),
            })
    }
}
