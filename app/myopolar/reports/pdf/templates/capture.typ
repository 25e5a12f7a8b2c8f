#import "pictures.typ": bullseyes, pale

#let data = json(bytes(sys.inputs.content))

#set page(width: 720pt, height: auto, margin: 14pt, fill: black)
#set text(font: "Noto Sans", size: 11pt, fill: pale)

#if data.bullseyes != () { bullseyes(data, 210pt) }
#align(center, data.notes.join(linebreak()))
