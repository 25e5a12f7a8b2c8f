// The one page that every kind of study is reported on.

#let muted = rgb("#55606b")
#let accent = rgb("#14507a")
#let rule = .4pt + rgb("#c3cad1")

// A box is a paragraph of its own, so right-to-left text cannot reorder what stands beside it.
#let fact(label, value) = box(stack(spacing: .45em, text(size: .8em, fill: muted, label), value))
#let facts(pairs) = par(leading: .8em, pairs.pairs().map(p => fact(..p)).join(h(2em, weak: true)))

#let section(title, body) = block(above: .75em, below: 0pt, grid(
  columns: (6.6em, 1fr),
  inset: (top: .75em),
  grid.hline(stroke: rule),
  heading(title),
  body,
))

#let rows(header, cells, ..options) = table(
  columns: header.len(),
  stroke: none,
  inset: (x, y) => (right: 1.5em, top: if y == 0 { 0pt } else { .55em }),
  ..options,
  table.header(..header.map(name => text(size: .8em, fill: muted, name))),
  ..cells.flatten(),
)

#let function(data) = {
  if data.function == () [Not assessed: no volumes or gated figures were sent.] else {
    rows(("View", "EF", "EDV", "ESV", "Ungated cavity"), data.function)
  }
  if data.tid != none { par[Transient ischaemic dilation ratio (TID): #data.tid] }
}

#let pictures(body) = block(fill: black, width: 100%, inset: 7pt, radius: 2pt, above: .9em, breakable: false, body)

// A long report is set smaller, so that nothing is cut off or left for a second page.
#let on-one-page(body) = layout(page => {
  let zoom = 1
  while zoom > .2 and measure(body, width: page.width / zoom).height * zoom > page.height {
    zoom *= .94
  }
  scale(zoom * 100%, origin: top + left, reflow: true, block(width: page.width / zoom, body))
})

#let sheet(data, title, body, one-page: true) = {
  // Chinese and Japanese draw some shared characters differently, and only kana tells which.
  let han = if data.name.contains(regex("[\p{Hiragana}\p{Katakana}]")) { "JP" } else { "SC" }
  set document(title: title)
  set text(font: ("Noto Sans", "Noto Sans CJK " + han), size: 8.5pt, lang: "en", region: "gb")
  set par(leading: .55em, spacing: .75em)
  // A word too long for a line would run off the paper.
  show regex("[\p{Latin}\p{Cyrillic}\p{Greek}\p{N}\p{P}\p{S}]{40,}"): word => {
    word.text.clusters().chunks(20).map(piece => box(piece.join())).join()
  }
  show heading: set text(size: 8.5pt, weight: 700, fill: accent)
  set page(paper: "a4", margin: (x: 14mm, top: 13mm, bottom: 19mm), footer: {
    set text(size: 7pt, fill: muted)
    [*#data.notice* \ #data.provenance]
  })
  set page(header: context if here().page() > 1 [
    #data.name, #data.particulars.at("Patient ID") #h(1fr) Page #here().page()
  ])
  let fitted = if one-page { on-one-page } else { content => content }
  fitted({
    text(size: 10pt, weight: 600, fill: accent)[#title (#data.state)]
    h(1fr)
    if data.simulated { box(stroke: .8pt, outset: 3pt)[*SIMULATED STUDY: NOT A PATIENT*] }
    block(above: 1.2em, below: 1.1em, grid(
      columns: (1fr, auto),
      gutter: 1em,
      text(size: 15pt, weight: 600, data.name),
      if data.verdict != none { text(size: 15pt, weight: 700, fill: accent, data.verdict.trim(".")) },
    ))
    if data.superseded != none {
      block(width: 100%, inset: 6pt, stroke: 1.2pt, below: 1em)[*SUPERSEDED* #data.superseded]
    }
    facts(data.particulars)
    body
    if data.revisions != () { section("Revisions", data.revisions.join(linebreak())) }
  })
}
