#import "pictures.typ": pale
#import "sheet.typ": facts, pictures, rows, section, sheet

#let data = json(bytes(sys.inputs.content))
#show: sheet.with(data, "Delayed-enhancement MRI: automated second opinion")

#section("Quality", data.quality.join(linebreak()))

#pictures(grid(
  columns: (1fr,) * calc.max(5, int(calc.sqrt(2 * data.tiles.len()))),
  gutter: 4pt,
  ..data.tiles.map(tile => stack(
    spacing: .35em,
    image(bytes(tile.svg), format: "svg", width: 100%, alt: tile.title),
    text(size: .85em, fill: pale, tile.title),
  )),
))

#section("Slices", rows(data.table.first(), data.table.slice(1)))

#section("Impression", {
  text(size: 9.5pt, weight: 500, data.impression)
  block(above: 1em, facts(data.calls))
})

#section("Evidence", data.basis.join(linebreak()))
