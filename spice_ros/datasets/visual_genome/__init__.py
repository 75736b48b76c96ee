"""The paper's VG-SPICE pipeline: from Visual Genome's scene graphs to spoken context pairs."""
