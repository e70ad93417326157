//! The controller's times beside their floors, as bars.

use super::figures::Figures;
use super::rounds::wall_rows;
use super::{at_rest, start};

const LEFT: f64 = 170.0;
const WIDTH: f64 = 430.0;

pub fn svg(controller: &Figures) -> String {
    let groups = [start::COLD, start::STORM, at_rest::RESTART]
        .map(|title| (title, wall_rows(title).map(|row| controller.median(&row))));
    let scale = WIDTH / groups.iter().flat_map(|(_, seconds)| *seconds).fold(0.0, f64::max);
    let (mut body, mut y) = (String::new(), 12);
    for (title, [ours, floor]) in groups {
        body += &format!("<text x='10' y='{}'>{title}</text>\n", y + 19);
        for (seconds, who, colour) in [(ours, "nodevouch", "#0969da"), (floor, "floor", "#afb8c1")] {
            let width = seconds * scale;
            body += &format!("<rect x='{LEFT}' y='{y}' width='{width:.1}' height='14' fill='{colour}'/>");
            body += &format!("<text x='{:.1}' y='{}'>{seconds:.1} s {who}</text>\n", LEFT + width + 6.0, y + 11);
            y += 16;
        }
        y += 12;
    }
    let head = format!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='720' height='{y}' font-family='sans-serif' font-size='12'>"
    );
    format!("{head}\n<rect width='100%' height='100%' fill='white'/>\n{body}</svg>\n")
}
