//! Routing, experts, and projections head by head.

use super::{Row, activate, project, ranking, sigmoid, softmax, split};
use crate::{Experts, Groups, Linear, Result, Routing, Scoring, Stack};

pub fn route(logits: &Row, routing: &Routing) -> Row {
    let scores = match routing.scoring {
        Scoring::Softmax => softmax(logits),
        Scoring::Sigmoid => logits.iter().copied().map(sigmoid).collect(),
    };
    let bias = |expert: usize| routing.bias.as_ref().map_or(0.0, |bias| f64::from(bias[expert]));
    let merits = Row::from_iter(scores.iter().enumerate().map(|(expert, score)| score + bias(expert)));
    let mut chosen = ranking(&merits);
    if let Some(Groups { count, chosen: open, judged_by }) = routing.groups {
        let merit = |group: &[f64]| ranking(group)[..judged_by].iter().map(|&index| group[index]).sum();
        let groups = ranking(&Row::from_iter(split(&merits, count).map(merit)));
        chosen.retain(|expert| groups[..open].contains(&(expert / (merits.len() / count))));
    }
    chosen.truncate(routing.chosen);
    let sum = chosen.iter().map(|&expert| scores[expert]).sum::<f64>() + f64::from(Routing::LEAST_SUM);
    let divisor = if routing.normalizes { sum } else { 1.0 };
    let weights = chosen.iter().map(|&expert| scores[expert] / divisor * f64::from(routing.factors[expert]));
    chosen.iter().map(|&expert| expert as f64).chain(weights).collect()
}

pub fn mix(rows: &[Row], routes: &[Row], experts: &Experts) -> Result<Vec<Row>> {
    let gated = |(gate, up): (f64, f64)| match experts.limit.map(f64::from) {
        Some(limit) => activate(experts.activation, gate.min(limit)) * (up.clamp(-limit, limit) + 1.0),
        None => activate(experts.activation, gate) * up,
    };
    let mix = |(row, route): (&Row, &Row)| {
        let (chosen, weights) = route.split_at(route.len() / 2);
        let mut sum = vec![0.0; row.len()];
        for (expert, weight) in chosen.iter().map(|&expert| expert as usize).zip(weights) {
            let (gates, ups) = (project_by(row, &experts.gate, expert)?, project_by(row, &experts.up, expert)?);
            let scale = experts.gate_scales.as_ref().map_or(1.0, |scales| f64::from(scales[expert]));
            let result = project_by(
                &Row::from_iter(gates.iter().map(|x| x * scale).zip(ups).map(gated)),
                &experts.down,
                expert,
            )?;
            sum.iter_mut().zip(result).for_each(|(sum, x)| *sum += weight * x);
        }
        Ok(sum)
    };
    rows.iter().zip(routes).map(mix).collect()
}

pub fn project_heads(rows: &[Row], stack: &Stack) -> Result<Vec<Row>> {
    let row = |row: &Row| {
        let heads = split(row, stack.count).enumerate().map(|(index, head)| project_by(head, stack, index));
        Ok(heads.collect::<Result<Vec<_>>>()?.concat())
    };
    rows.iter().map(row).collect()
}

fn project_by(row: &[f64], stack: &Stack, index: usize) -> Result<Row> {
    let Linear { weight, bias } = stack.linear(index);
    Ok(project(&[row.to_vec()], &weight, bias.as_deref())?.concat())
}
