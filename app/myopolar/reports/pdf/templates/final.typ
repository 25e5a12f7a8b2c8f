// The physician's words come first, since they are what the referrer acts on.

#import "pictures.typ": bullseyes, gates, slices
#import "sheet.typ": facts, function, pictures, rows, section, sheet

#let data = json(bytes(sys.inputs.content))
// A long impression runs on to a second page, where it would otherwise be set too small to read.
#let brief = data.impression.len() < 1500 and data.impression.split("\n").len() < 15
#show: sheet.with(data, data.title, one-page: brief)

#if data.lapse != none {
  block(width: 100%, inset: 6pt, stroke: 1.2pt, above: 1em, strong(upper(data.lapse)))
}

#section("Impression", text(size: 10pt, weight: 500, data.impression))

#if data.protocol != () { section("Study", data.protocol.join(linebreak())) }

#if data.reads != () {
  section("Perfusion", {
    let named = data.reads.map(row => (strong(row.first()), ..row.slice(1)))
    rows(("Phase", "Read as", "Scores, 0 normal to 4 absent"), named, columns: (auto, auto, 1fr))
    if data.sums.len() > 0 { block(above: 1em, facts(data.sums)) }
  })
}

#if data.measured != none {
  let measured = data.measured
  pictures({
    bullseyes(measured, if measured.planes == () { 54mm } else { 44mm })
    if measured.planes != () { block(above: .8em, slices(measured.planes)) }
  })
  section("Function", {
    function(measured)
    for view in measured.corrected { par(view + ": the fit was corrected by hand.") }
    for note in data.quality { par("Automatic note: " + note) }
  })
  if measured.gates != none { pictures(gates(measured)) }
}

#if data.tiles != () {
  pictures(grid(
    columns: (1fr,) * calc.max(5, int(calc.sqrt(2 * data.tiles.len()))),
    gutter: 4pt,
    ..data.tiles.map(svg => image(bytes(svg), format: "svg", width: 100%, alt: "Short-axis slice")),
  ))
}

#if data.unmeasured {
  section("Analysis")[The automatic analysis was nondiagnostic, so nothing was measured.]
}

#section("Signature", {
  facts(data.signature)
  if data.replaces != none { par(data.replaces) }
})
