//! Finds a cycle, which only the input's annotations can put into a plan.

use super::{ItemId, Plan};

impl Plan {
    /// The items on one cycle, each waiting for the next.
    pub fn cycle(&self) -> Option<Vec<ItemId>> {
        let mut dependents = vec![Vec::new(); self.nodes.len()];
        for (id, node) in self.nodes.iter().enumerate() {
            for (_, need) in &node.needs {
                dependents[*need].push(id);
            }
        }
        let mut unmet: Vec<_> = self.nodes.iter().map(|node| node.needs.len()).collect();
        let mut free: Vec<_> = (0..unmet.len()).filter(|node| unmet[*node] == 0).collect();
        while let Some(node) = free.pop() {
            for &dependent in &dependents[node] {
                unmet[dependent] -= 1;
                if unmet[dependent] == 0 {
                    free.push(dependent);
                }
            }
        }
        // Each node that is left waits for another that is left.
        let mut node = unmet.iter().position(|count| *count > 0)?;
        let mut path = Vec::new();
        let mut seen_at = vec![None; unmet.len()];
        while seen_at[node].is_none() {
            seen_at[node] = Some(path.len());
            path.push(node);
            node = self.nodes[node]
                .needs
                .iter()
                .map(|(_, need)| *need)
                .find(|need| unmet[*need] > 0)?;
        }
        let mut items: Vec<_> = path[seen_at[node]?..]
            .iter()
            .filter_map(|node| self.nodes[*node].item)
            .collect();
        items.dedup();
        if items.len() > 1 && items.first() == items.last() {
            items.pop();
        }
        Some(items)
    }
}
