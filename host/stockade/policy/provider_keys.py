"""The variables that litellm reads model providers' keys from, and the hosts that each key belongs to."""

from collections.abc import Mapping
from dataclasses import dataclass
from urllib.parse import urlsplit

# One provider a row, and an indented line continues a row. X* stands for the key X_API_KEY with its
# bases X_API_BASE and X_BASE_URL, @X for another base, any other capitals for a key, and the rest
# for hosts. Hosts are exact, since strangers can rent a name under many of these domains.
_TABLE = """
ANTHROPIC* ANTHROPIC_AUTH_TOKEN ANTHROPIC_IDENTITY_TOKEN api.anthropic.com
OPENAI* api.openai.com
GEMINI* GOOGLE* PALM* generativelanguage.googleapis.com
VERTEXAI* VERTEX* VERTEXAI_CREDENTIALS VERTEX_CREDENTIALS GOOGLE_APPLICATION_CREDENTIALS
    aiplatform.googleapis.com
AZURE* AZURE_OPENAI* AZURE_AD_TOKEN AZURE_CLIENT_SECRET AZURE_PASSWORD @AZURE_OPENAI_ENDPOINT
AWS_ACCESS_KEY_ID AWS_SECRET_ACCESS_KEY AWS_SESSION_TOKEN AWS_WEB_IDENTITY_TOKEN AWS_BEARER_TOKEN_BEDROCK
    @AWS_BEDROCK_RUNTIME_ENDPOINT
AI21* api.ai21.com
AIML* AIMLAPI_KEY api.aimlapi.com
ALEPHALPHA* ALEPH_ALPHA* api.aleph-alpha.com
AMAZON_NOVA* api.nova.amazon.com
BFL* BLACK_FOREST_LABS* api.bfl.ai
CEREBRAS* api.cerebras.ai
CLOUDFLARE* api.cloudflare.com
CODESTRAL* codestral.mistral.ai
COHERE* CO* api.cohere.ai api.cohere.com
COMETAPI* COMETAPI_KEY api.cometapi.com
DASHSCOPE* dashscope.aliyuncs.com dashscope-intl.aliyuncs.com
DATABRICKS* DATABRICKS_TOKEN DATABRICKS_CLIENT_SECRET
DATAROBOT_API_TOKEN @DATAROBOT_ENDPOINT app.datarobot.com
DEEPGRAM* api.deepgram.com
DEEPINFRA* api.deepinfra.com
DEEPSEEK* api.deepseek.com
ELEVENLABS* api.elevenlabs.io
FAL_AI* fal.run queue.fal.run
FEATHERLESS* FEATHERLESS_AI* api.featherless.ai
FIREWORKS* FIREWORKSAI* FIREWORKS_AI* FIREWORKS_AI_TOKEN api.fireworks.ai
FRIENDLI* FRIENDLIAI* FRIENDLI_TOKEN api.friendli.ai
GIGACHAT* GIGACHAT_ACCESS_TOKEN GIGACHAT_CREDENTIALS gigachat.devices.sberbank.ru
GITHUB* models.inference.ai.azure.com api.github.com
GROQ* api.groq.com
HUGGINGFACE* HF* HF_TOKEN huggingface.co router.huggingface.co api-inference.huggingface.co
HYPERBOLIC* api.hyperbolic.xyz
JINA* JINA_AI* JINA_AI_TOKEN api.jina.ai
LAMBDA* api.lambda.ai
LLAMA* api.llama.com
MINIMAX* api.minimax.io
MISTRAL* api.mistral.ai
MOONSHOT* api.moonshot.ai
MORPH* api.morphllm.com
NEBIUS* api.studio.nebius.ai
NOVITA* api.novita.ai
NVIDIA_NIM* integrate.api.nvidia.com ai.api.nvidia.com
OPENCODE* OPENCODE_GO* opencode.ai
OPENROUTER* OR* openrouter.ai
PERPLEXITY* PERPLEXITYAI* api.perplexity.ai
RECRAFT* external.api.recraft.ai
REPLICATE* REPLICATE_API_TOKEN api.replicate.com
RUNWAYML* RUNWAYML_API_SECRET api.dev.runwayml.com
SAMBANOVA* api.sambanova.ai
SCW_SECRET_KEY api.scaleway.ai
SNOWFLAKE* SNOWFLAKE_JWT
STABILITY* api.stability.ai
TENSORMESH_INFERENCE* @TENSORMESH_SERVERLESS_BASE_URL serverless.tensormesh.ai
TOGETHER* TOGETHERAI* TOGETHER_AI* TOGETHER_AI_TOKEN api.together.ai
VERCEL_AI_GATEWAY* VERCEL_OIDC_TOKEN ai-gateway.vercel.sh
VOLCENGINE* ARK* ark.cn-beijing.volces.com
VOYAGE* VOYAGE_AI* VOYAGE_AI_TOKEN api.voyageai.com
WANDB* api.inference.wandb.ai
WATSONX* WX* WATSONX_APIKEY WATSONX_TOKEN WATSONX_ZENAPIKEY @WATSONX_URL @WX_URL iam.cloud.ibm.com
XAI* api.x.ai
ZAI* api.z.ai
AICORE_SERVICE_KEY
OCI_KEY
"""

# Providers whose only own host is the one that the user configured.
_OTHERS = """
ABLITERATION AIAND AIHUBMIX ANTHROPIC_AWS ANYSCALE ASSEMBLYAI AZURE_AI AZURE_SPEECH BASETEN BEDROCK_MANTLE
BIGMODEL BYTEZ CHARITY_ENGINE CHUTES CLARIFAI CLF_AI_GATEWAY COGNITION COMPACTIFAI CORALBRICKS CORTECS CRUSOE
DARKBLOOM DOCKER_MODEL_RUNNER EDENAI EMPIRIOLABS EMPOWER EU_JEV GALADRIEL GDC GMI GNANI GRADIENT_AI HELICONE
HEROKU HOSTED_VLLM HOSTINGER_ROUTER HUAWEI_MAAS INCEPTION INFERENCEAPIS INFINITY KYMA LANGFLOW LANGGRAPH
LEMONADE LIBERTAI LITELLM_PROXY LLAMAFILE LLAMAGATE LM_STUDIO LYCEUM MANUS MARITALK META MISTRAL_AZURE
MODELSCOPE NACE NADIR NANOGPT NEOSANTARA NLP_CLOUD NSCALE NVIDIA_RIVA OLLAMA OPENAI_LIKE OPENINFER OVHCLOUD
PARASAIL PINSTRIPES POE PREDIBASE PRISM PUBLICAI QWENCLOUD QWEN_AI_PLATFORM RAGFLOW REFUSELESS REKA RESETDATA
SAIL SARVAM SCALEDOWN SCX SONIOX STIMA STRANDS_DECIDER STREAMLAKE SYNTHETIC TENCENT TOPAZ TYPESAFE V0
VENICE_AI VISPARK_LAB VLLM WALLY XIAOMI_MIMO XINFERENCE ZEROGPU ZOOM_AI
"""


@dataclass(frozen=True)
class KeyOwner:
    bases: tuple[str, ...]  # the variables that name its API
    hosts: tuple[str, ...]

    def endpoints(self, environ: Mapping[str, str]) -> set[tuple[str, int]]:
        """The hosts and ports that its key may be sent to."""
        found = {(host, 443) for host in self.hosts}
        for base in self.bases:
            try:
                url = urlsplit(environ.get(base, "").strip())
                if url.hostname:
                    found.add((url.hostname, url.port or (80 if url.scheme == "http" else 443)))
            except ValueError:
                continue
        return found


def _by_key() -> dict[str, KeyOwner]:
    providers: dict[str, KeyOwner] = {}
    for row in _TABLE.replace("\n ", "").splitlines() + [f"{stem}*" for stem in _OTHERS.split()]:
        keys, bases, hosts = list[str](), list[str](), list[str]()
        for word in row.split():
            if word.endswith("*"):
                keys.append(f"{word[:-1]}_API_KEY")
                bases += [f"{word[:-1]}_API_BASE", f"{word[:-1]}_BASE_URL"]
            elif word.startswith("@"):
                bases.append(word[1:])
            else:
                (keys if word.isupper() else hosts).append(word)
        providers |= dict.fromkeys(keys, KeyOwner(tuple(bases), tuple(hosts)))
    return providers


PROVIDERS: Mapping[str, KeyOwner] = _by_key()


def is_provider_key(name: str) -> bool:
    """Whether a variable of this name holds a model provider's key."""
    return name.upper() in PROVIDERS
