// One character, to learn whether any font has it.
#set text(font: "Noto Sans")
#sys.inputs.content
