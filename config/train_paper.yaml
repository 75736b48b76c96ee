# accelerate launch --multi_gpu --num_processes 6 -m spice_ros.cli train --config paper \
#     --data vg-spice/train.jsonl DATA_DIRECTORY --validation vg-spice/validation.jsonl --output runs/paper
#
# The architecture and schedule of Voas et al. (2024). No checkpoint of this size is bundled or has
# been trained. The paper omits the LoRA rank, DINOv2 size and final learning rate; we chose them.
architecture:
  language_model: meta-llama/Llama-2-7b-hf
  recognizer: openai/whisper-medium.en
  audio_encoder: openai/whisper-large-v3
  image_encoder: facebook/dinov2-large
  image_size: 224
  lora_rank: 16
  lora_alpha: 32
  lora_modules: [q_proj, k_proj, v_proj]
  fusion: {kind: gmads, width: 1024, layers: 3, heads: 8, stride: 16, audio_width: 1280, image_width: 1024}
rows: 3
row_tokens: 512
save_every_steps: 500
stages:
  - name: without transcripts
    epochs: {dialogues: 1}
    learning_rate: [5.0e-5, 2.0e-5]
    decay: exponential
    transcripts: false
    dropout: {audio: 0.1, image: 0.1, transcript: 0.1}
  - name: with transcripts
    epochs: {dialogues: 1}
    learning_rate: [2.0e-5, 5.0e-6]
    decay: exponential
    dropout: {audio: 0.1, image: 0.1, transcript: 0.1}
