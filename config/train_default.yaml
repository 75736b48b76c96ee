# spice train --data DATA_DIRECTORY --output runs/parser
#
# The recipe of the bundled checkpoint. Stage names seed the sampling, so renaming one changes it.
architecture:
  language_model: HuggingFaceTB/SmolLM2-360M
  recognizer: openai/whisper-base.en
  image_encoder: facebook/dinov2-small
  image_size: 112
  lora_rank: 32
  lora_alpha: 32
  lora_modules: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
  lora_first_layer: 8
  fusion: {kind: gmads, width: 96, layers: 1, heads: 4, stride: 96, audio_width: 512, image_width: 384}
rows: 8
row_tokens: 128
compile: true
eight_bit: true
save_every_steps: 300
speech: {voices: [en_US-ljspeech-medium, en_US-john-medium], utterances: 900}
stages:
  - name: captions
    epochs: {captions: 1.2, commands: 0.02}
    learning_rate: [9.0e-4, 8.0e-4]
    warmup_steps: 40
  - name: text
    epochs: {captions: 1.2, scripts: 1.2, commands: 0.08}
    learning_rate: [8.0e-4, 3.8e-4]
    word_swap_rate: 0.2
  - name: more text
    epochs: {captions: 1.0, scripts: 0.7, commands: 0.06}
    learning_rate: [3.8e-4, 0.8e-4]
    word_swap_rate: 0.15
  - name: senses
    epochs: {captions: 0.3, scripts: 0.2, commands: 0.03, spoken: 2}
    learning_rate: [0.8e-4, 0]
    word_swap_rate: 0.15
    picture_rate: 0.2
    dropout: {audio: 0.05, image: 0.3}
  - name: descriptions
    epochs: {captions: 0.8, descriptions: 0.7, scripts: 0.25, commands: 0.03, spoken: 0.4}
    learning_rate: [4.0e-4, 0.5e-4]
    warmup_steps: 30
    word_swap_rate: 0.15
    picture_rate: 0.05
    dropout: {audio: 0.05, image: 0.3}
    keep: 0.5
  - name: situated
    epochs: {situated: 0.55, conversations: 0.07, scripts: 0.06, captions: 0.1, descriptions: 0.02, commands: 0.01}
    learning_rate: [6.0e-4, 0.2e-4]
    warmup_steps: 20
    word_swap_rate: 0.05
  - name: corrections
    epochs: {corrections: 2, situated: 0.18, conversations: 0.05, scripts: 0.02, captions: 0.06, descriptions: 0.015, commands: 0.005, spoken: 0.12}
    learning_rate: [2.5e-4, 0]
    warmup_steps: 15
    word_swap_rate: 0.1
    dropout: {audio: 0.05, image: 0.3}
  - name: short replies
    epochs: {corrections: 0.8, situated: 0.015, conversations: 0.012, scripts: 0.015, captions: 0.015}
    learning_rate: [1.2e-4, 0]
    warmup_steps: 8
    word_swap_rate: 0.1
