//! Each time beside its baseline, as bars.

use super::figures::Figures;
use super::{plugin, start};

const LEFT: f64 = 170.0;
const WIDTH: f64 = 430.0;

pub fn svg(controller: &Figures, plugin: &Figures) -> String {
    let groups = [
        ("Cold start", controller, start::COLD, "floor"),
        ("Storm", controller, start::STORM, "floor"),
        ("List nodes", plugin, plugin::NODES, "kubectl"),
    ];
    let all = groups.iter().flat_map(|(_, figures, rows, _)| rows.iter().flat_map(|row| figures.values(row)));
    let scale = WIDTH / all.fold(0.0, |most: f64, seconds| most.max(*seconds));
    let (mut body, mut y) = (String::new(), 12);
    for (title, figures, rows, baseline) in groups {
        for (column, size) in figures.columns().iter().enumerate() {
            body += &format!("<text x='10' y='{}'>{title}, {size}</text>\n", y + 19);
            for (row, who, colour) in [(rows[0], "nodevouch", "#0969da"), (rows[1], baseline, "#afb8c1")] {
                let seconds = figures.values(row)[column];
                body +=
                    &format!("<rect x='{LEFT}' y='{y}' width='{:.1}' height='14' fill='{colour}'/>", seconds * scale);
                body += &format!(
                    "<text x='{:.1}' y='{}'>{seconds:.1} s {who}</text>\n",
                    LEFT + seconds * scale + 6.0,
                    y + 11
                );
                y += 16;
            }
            y += 12;
        }
    }
    let head = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{y}' font-family='sans-serif' font-size='12'>"
    );
    format!("{head}\n<rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n")
}
