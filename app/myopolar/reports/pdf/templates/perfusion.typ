// In the order of ASNC's standard report: patient, study, quality, perfusion, function, impression.

#import "pictures.typ": bullseyes, gates, slices
#import "sheet.typ": facts, function, pictures, rows, section, sheet

#let data = json(bytes(sys.inputs.content))
#show: sheet.with(data, "Myocardial perfusion: automated second opinion")

#let lines(texts) = texts.join(linebreak())

#if data.protocol != () { section("Study", lines(data.protocol)) }
#if data.corrected != () {
  section("Fit", lines(data.corrected.map(view => view + ": the fit was corrected by hand.")))
}
#if data.quality != () { section("Quality", lines(data.quality)) }

#pictures({
  bullseyes(data, if data.planes == () { 54mm } else { 44mm })
  if data.planes != () { block(above: .8em, slices(data.planes)) }
})

#if data.vessels != () {
  section("Perfusion", {
    let named(cells) = cells.map(row => (strong(row.first()), ..row.slice(1)))
    if data.defects != () {
      rows(("Defect in", "Finding", "Segments"), named(data.defects), columns: (auto, auto, 1fr))
      v(.25em)
    }
    rows(("Territory", "Extent", "P(defect)", "P(CAD)"), named(data.vessels))
    block(above: 1em, facts(data.sums))
  })
}

#section("Function", function(data))
#if data.gates != none { pictures(gates(data)) }

#section("Impression", {
  text(size: 9.5pt, weight: 500, data.impression)
  if data.calls.len() > 0 { block(above: 1em, facts(data.calls)) }
})

#if data.basis != () { section("Evidence", lines(data.basis)) }
