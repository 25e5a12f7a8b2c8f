#import "sheet.typ": section, sheet

#let data = json(bytes(sys.inputs.content))
#show: sheet.with(data, data.title)

#section("Notice", text(size: 11pt, weight: 600, data.said))
