"""Where a model keeps its layers."""

from torch import nn
from transformers import PreTrainedModel

from unbraid.errors import UserError


def decoder_layers(model: PreTrainedModel) -> nn.ModuleList:
    count = model.config.get_text_config().num_hidden_layers
    for module in model.get_decoder().modules():
        if isinstance(module, nn.ModuleList) and len(module) == count:
            return module
    raise UserError("This model has no list of layers. Use the variant `product`.")
