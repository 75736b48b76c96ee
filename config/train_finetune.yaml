# spice train --data my_dialogues.jsonl --output runs/mine
#
# Fine-tunes the bundled checkpoint on a few dialogues. A sample of its training scripts is mixed in
# to limit catastrophic forgetting. With thousands of turns, lower `epochs.dialogues`.
rows: 4
row_tokens: 128
save_every_steps: 100
stages:
  - name: finetune
    epochs: {dialogues: 12, scripts: 0.015, situated: 0.02, corrections: 0.1, descriptions: 0.005}
    learning_rate: [3.0e-4, 0]
    warmup_steps: 5
    dropout: {audio: 0.15, image: 0.15}
