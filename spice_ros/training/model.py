"""The trainable parser: the fusion module, a Llama with a LoRA adapter, and the paper's loss."""

import torch
from peft import get_peft_model_state_dict
from torch import Tensor, nn
from torch.nn import functional

from spice_ros.parser.backends.fusion import build_fusion
from spice_ros.parser.backends.lora_model import load_lora_model
from spice_ros.parser.checkpoint import Checkpoint, Weights
from spice_ros.training import losses
from spice_ros.training.int8_linear import quantize_frozen_layers
from spice_ros.training.recipe import Recipe
from spice_ros.training.sequence_packing import IGNORE_INDEX, Batch


class TrainableParser(nn.Module):
    """The names of the submodules are keys in `state.pt`."""

    head: Tensor  # The rows of the output layer for `output_token_ids`.
    head_row: Tensor  # Token id -> row index in `head`.

    def __init__(
        self,
        recipe: Recipe,
        initial: Checkpoint | None,
        output_token_ids: list[int],
        dtype: torch.dtype,
        device: torch.device,
    ) -> None:
        super().__init__()
        architecture, self.loss_config = recipe.get_architecture(), recipe.losses
        # On a CPU, the fused attention's backward pass is several times slower than eager mode.
        attention = "eager" if device.type == "cpu" else "sdpa"
        adapter = initial.load_weights("adapter") if initial else None
        self.adapted = load_lora_model(architecture, adapter, dtype, device, attention)
        for module in self.adapted.modules():
            module.cast_input_dtype_enabled = False  # Autocast would reverse the cast.
        head = self.adapted.get_output_embeddings().weight.detach()
        self.register_buffer("head", head[output_token_ids], persistent=False)
        self.register_buffer("head_row", torch.full((len(head),), IGNORE_INDEX), persistent=False)
        self.head_row[output_token_ids] = torch.arange(len(output_token_ids))
        fusion_weights = initial.load_weights("fusion") if initial else None
        self.fusion = build_fusion(architecture.fusion, head.shape[1], fusion_weights)
        is_gmads = architecture.fusion.kind == "gmads"
        self.reconstruction = losses.FeatureReconstructor(architecture.fusion) if is_gmads else None
        if recipe.eight_bit and device.type == "cpu":
            quantize_frozen_layers(self.adapted.get_decoder().layers)
        if recipe.compile:
            for layer in self.adapted.get_decoder().layers:
                layer.compile(dynamic=False)

    def forward(self, batch: Batch) -> dict[str, Tensor]:
        """Return each loss, and their weighted sum as "total" (Eq. 4 of the paper)."""
        embeddings = self.adapted.get_input_embeddings()(batch.tokens)
        fused = self.fusion(batch.features) if batch.features else []
        if fused:
            fusion_tokens = torch.cat([output.tokens for output in fused]).to(embeddings.dtype)
            embeddings = embeddings.masked_scatter(batch.fusion_mask[..., None], fusion_tokens)
        bias = torch.where(batch.attention_mask, 0.0, torch.finfo(embeddings.dtype).min)
        hidden = self.adapted.get_decoder()(
            inputs_embeds=embeddings,
            position_ids=batch.positions,
            attention_mask=bias.to(embeddings.dtype),
            use_cache=False,
        ).last_hidden_state
        is_target = batch.labels != IGNORE_INDEX
        logits = functional.linear(hidden[is_target], self.head).float()
        program = functional.cross_entropy(logits, self.head_row[batch.labels[is_target]])
        if not fused or self.reconstruction is None:
            return {"total": program, "program": program}

        config, predicted = self.loss_config, self.reconstruction(fused, batch.features)
        contrast = losses.compute_contrastive_loss(predicted, batch.features, config.temperature)
        fusion_embeddings = torch.cat([output.embeddings for output in fused])
        ortho = losses.compute_orthogonality_loss(fusion_embeddings, config.margin)
        total = program + config.orthogonality * ortho + config.contrast * contrast
        return {"total": total, "program": program, "orthogonality": ortho, "contrast": contrast}

    def export_weights(self) -> dict[str, Weights]:
        """Return the parts for `Checkpoint.save`."""
        adapter = get_peft_model_state_dict(self.adapted, save_embedding_layers=False)
        return {
            part: {name: value.detach().float().cpu().numpy() for name, value in state.items()}
            for part, state in (("adapter", adapter), ("fusion", self.fusion.state_dict()))
        }
