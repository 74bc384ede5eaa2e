//! Mixtures of experts. The host never learns the routes: it launches enough work-groups for any, and those that find
//! no work read no weights.

use chaski_graph::{Routing, Scoring, Unary};

use super::linear::{Choices, FEW_ROWS, Tiling, tile_rows_for};
use super::{Finish, Recorder, Scratch};
use crate::placed::{PlacedExperts, PlacedRouting};
use crate::tape::{self, Sheet};
use crate::{Kernel, params};

/// More choices would need more tiles than an axis has work-groups.
const MAX_CHOICES: usize = 1 << 19;
/// Until an expert has more rows than this on average, tiles would be mostly empty.
const FEW_ROWS_EACH: usize = 2;

impl Recorder<'_> {
    pub(super) fn route(&mut self, x: Sheet, PlacedRouting { routing, bias, factors }: &PlacedRouting, out: Sheet) {
        let [groups, open_groups, judged_by] =
            routing.groups.map_or([0, 1, 1], |groups| [groups.count, groups.chosen, groups.judged_by]);
        let params = params::Route {
            count: x.width as u32,
            x_stride: x.stride() as u32,
            is_softmax: (routing.scoring == Scoring::Softmax).into(),
            groups: groups as u32,
            open_groups: open_groups as u32,
            judged_by: judged_by as u32,
            chosen: routing.chosen as u32,
            normalizes: routing.normalizes.into(),
            least_sum: Routing::LEAST_SUM,
            stride: out.stride() as u32,
        };
        for rows in self.windows(out.rows, x.row_bytes().max(out.row_bytes())) {
            let inputs = [x.at(rows.start), (*bias).into(), (*factors).into()];
            self.tape.dispatch(Kernel::Route, params, out.at(rows.start), &inputs, [rows.len(), 1, 1]);
        }
    }

    pub(super) fn experts(&mut self, x: Sheet, route: Sheet, experts: &PlacedExperts, out: Sheet) {
        let PlacedExperts { gate, up, down, activation, limit } = experts;
        let (chosen, hidden) = (route.width / 2, up.rows.len());
        let row_bytes = chosen as u64 * tape::row_bytes(hidden.max(x.width));
        let window_bytes = self.max_binding.min((MAX_CHOICES / chosen) as u64 * row_bytes);
        for rows in tape::windows(0..x.rows, row_bytes, window_bytes) {
            let [x, route, out] = [x, route, out].map(|sheet| sheet.window(&rows));
            let [gates, gated, results] =
                [(Scratch::First, hidden), (Scratch::Second, hidden), (Scratch::First, x.width)]
                    .map(|(scratch, width)| self.tape.sheet(scratch.id(), x.rows * chosen, width));
            if gated.stride() > hidden {
                self.tape.zero(gated);
            }
            let [limited, plain] = self.tilings(route, up.count, *limit);
            self.multiply_tiles(x, gate, limited, Finish::unary(Unary::Activation(*activation)), gates);
            self.multiply_tiles(x, up, limited, Finish::default().times(gates), gated);
            self.multiply_tiles(gated, down, plain, Finish::default(), results);
            self.pool(results, chosen, Some(route), out);
        }
    }

    /// With the limit, and without. Where it pays, the choices are sorted into tiles that each have one expert.
    fn tilings(&mut self, route: Sheet, count: usize, limit: Option<f32>) -> [Tiling; 2] {
        let (chosen, rows) = (route.width / 2, route.rows * (route.width / 2));
        let (mut list, mut tile_rows, mut tiles) = (route.at(0), 1, rows);
        if route.rows > FEW_ROWS && rows > FEW_ROWS_EACH * count {
            tile_rows = tile_rows_for(rows / count);
            // Each expert's last tile may have just one row.
            tiles = count + (rows - count) / tile_rows;
            list = self.tape.sheet(Scratch::Third.id(), 1, tiles * tile_rows).at(0);
            let params = params::SortChoices {
                rows: rows as u32,
                chosen: chosen as u32,
                route_stride: route.stride() as u32,
                count: count as u32,
                tile_rows: tile_rows as u32,
                slots: (tiles * tile_rows) as u32,
            };
            self.tape.dispatch(Kernel::SortChoices, params, list, &[route.at(0)], [1; 3]);
        }
        [limit, None].map(|limit| Tiling { tile_rows, tiles, choices: Some(Choices { list, chosen, limit }) })
    }
}
