// Pictures, which stand on black.

#let pale = rgb("#c9d1d9")
#let drawing(svg, ..options) = image(bytes(svg), format: "svg", ..options)

#let colour-bar(ramp, top, width: 10em) = {
  let svg = (
    "<svg xmlns='http://www.w3.org/2000/svg' viewBox='0 0 70 4'>"
      + "<image width='70' height='4' preserveAspectRatio='none' href='" + ramp + "'/>"
      + "<rect width='70' height='4' fill='none' stroke='#6b7683' stroke-width='.5'/></svg>"
  )
  set text(size: .8em, fill: pale)
  grid(columns: 3, gutter: .5em, align: horizon, [0], drawing(svg, width: width), top)
}

#let bullseyes(data, size) = {
  set align(center)
  grid(
    columns: calc.min(data.bullseyes.len(), 3),
    column-gutter: size / 9,
    row-gutter: .8em,
    ..data.bullseyes.map(eye => stack(
      spacing: .3em,
      text(fill: white, weight: 600, eye.title),
      drawing(eye.svg, width: size, alt: eye.title + " bull’s-eye"),
      colour-bar(data.ramp, [#eye.top%]),
    )),
  )
  block(above: .7em, text(size: .8em, fill: pale)[
    Per cent of each map’s maximum.
    #if data.scored [Scores: 0 normal to 4 absent.]
    #if data.bullseyes.any(eye => eye.top != 100) [
      Reversibility: per cent of normal uptake regained, with stress › rest scores.
    ]
  ])
}

#let slices(planes) = {
  set text(size: .8em, fill: pale)
  let plane(one) = (
    one.heading,
    ..one.rows.map(row => drawing(row.svg, width: 100%, alt: row.title + ", " + one.heading)),
  )
  let (short, vertical, horizontal) = planes.map(plane)
  let titles = ([], ..planes.first().rows.map(row => row.title))
  let wide = grid.cell.with(colspan: 2)
  grid(
    columns: (5.5em, 1fr, 1fr),
    column-gutter: 3pt,
    row-gutter: (3pt, ..(1pt,) * (titles.len() - 2), 5pt, 3pt, 1pt),
    align: left + horizon,
    ..titles.zip(short.map(wide)).flatten(),
    ..titles.zip(vertical, horizontal).flatten(),
  )
}

#let gates(data) = {
  let (eyes, curves, legend) = data.gates
  set align(center)
  set text(fill: pale)
  layout(room => grid(
    columns: (calc.min(room.width / 5.2, 44mm),) * eyes.len() + (room.width / 4.6,),
    column-gutter: 1pt,
    align: center + horizon,
    ..eyes.map(eye => stack(
      spacing: .3em,
      text(size: .8em, fill: white, weight: 600, eye.title),
      drawing(eye.svg, width: 100%, alt: eye.title + " bull’s-eye"),
      colour-bar(data.ramp, eye.top, width: 7em),
    )),
    drawing(curves, width: 100%, alt: "Volume curve"),
  ))
  block(above: .7em, text(size: .8em, legend))
}
