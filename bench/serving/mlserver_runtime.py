"""XGBoost for MLServer, by its quickest call: the stock runtime goes through scikit-learn's API."""

import xgboost
from mlserver import MLModel
from mlserver.codecs import NumpyCodec
from mlserver.types import InferenceRequest, InferenceResponse


class Forest(MLModel):  # type: ignore[misc]
    async def load(self) -> bool:
        self._booster = xgboost.Booster({"nthread": 1}, model_file=self.settings.parameters.uri)
        return True

    async def predict(self, payload: InferenceRequest) -> InferenceResponse:
        rows = NumpyCodec.decode_input(payload.inputs[0])
        scores = self._booster.inplace_predict(rows, validate_features=False)
        return InferenceResponse(
            model_name=self.name, outputs=[NumpyCodec.encode_output("output__0", scores)]
        )
