# spice train --config onboard --data DATA_DIRECTORY --output runs/onboard
#
# A medium model for a robot with a GPU of about 8 GB. No checkpoint of this size is bundled or has
# been trained. `four_bit` needs `pip install bitsandbytes`.
architecture:
  language_model: HuggingFaceTB/SmolLM2-1.7B-Instruct
  four_bit: true
  recognizer: openai/whisper-small.en
  image_encoder: facebook/dinov2-small
  image_size: 224
  lora_rank: 16
  lora_alpha: 32
  lora_modules: [q_proj, k_proj, v_proj, o_proj, gate_proj, up_proj, down_proj]
  fusion: {kind: gmads, width: 256, layers: 2, heads: 4, stride: 32, audio_width: 768, image_width: 384}
rows: 8
row_tokens: 256
speech: {voices: [en_US-ljspeech-medium, en_US-john-medium], utterances: 20000}
stages:
  - name: text
    epochs: {captions: 2, scripts: 2, descriptions: 2, commands: 0.2}
    learning_rate: [4.0e-4, 1.5e-4]
    warmup_steps: 50
    word_swap_rate: 0.25
  - name: senses
    epochs: {captions: 0.5, scripts: 0.5, descriptions: 0.5, commands: 0.05, spoken: 1}
    learning_rate: [1.5e-4, 0]
    picture_rate: 0.15
    dropout: {audio: 0.15, image: 0.15}
