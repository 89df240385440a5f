apiVersion: cpuinference.dev/v1alpha1
kind: CpuInferenceService
metadata:
  name: plain
  namespace: released
spec:
  model:
    uri: acme/tiny
  replicas: 1
status:
  conditions:
  - lastTransitionTime: '2026-12-31T21:22:11Z'
    message: Waiting for a pod to be placed and its images to be pulled.
    observedGeneration: 1
    reason: Scheduling
    status: 'False'
    type: Ready
  - lastTransitionTime: '2026-12-27T07:45:36Z'
    message: At least one replica answers.
    observedGeneration: 1
    reason: ReplicaReady
    status: 'True'
    type: Available
  - lastTransitionTime: '2026-12-31T21:22:11Z'
    message: Waiting for a pod to be placed and its images to be pulled.
    observedGeneration: 1
    reason: Scheduling
    status: 'True'
    type: Reconciling
  - lastTransitionTime: '2026-12-31T21:22:11Z'
    message: A replan would change memory from 3000Mi to 2757Mi, memoryLimit from 3512Mi to 3289Mi. To take that, give the
      annotation cpuinference.dev/replan a new value.
    observedGeneration: 1
    reason: Outdated
    status: 'False'
    type: UpToDate
  history:
  - image: docker.io/vllm/vllm-openai-cpu:v0.32.0
    number: 2
    pin: a5e85e61fdfd0033a9bb198283f7c2678fedc376
    servedAt: '2026-12-31T21:22:11Z'
    uri: hf://acme/tiny
  observedGeneration: 1
  offer:
    adapters: []
    batch: 64
    maxModelLen: 8192
    modelName: acme/tiny
    task: generate
  pins:
  - resolved: a5e85e61fdfd0033a9bb198283f7c2678fedc376
    revision: main
    uri: hf://acme/tiny
  plan:
    compile: true
    cpu: '2'
    dtype: bfloat16
    engine: vllm
    image: docker.io/vllm/vllm-openai-cpu:v0.32.0
    kvCacheGiB: 1
    kvCacheTokens: 46592
    maxModelLen: 8192
    memory: 3000Mi
    memoryLimit: 3512Mi
    modelName: acme/tiny
    notes:
    - vLLM 0.32.0 with the upstream profile.
    - Planned for amd64. Pods avoid nodes whose feature labels lack AVX2.
    - 'bfloat16: half the memory of float32, and stable where float16 is not. On a CPU without BF16 instructions, engine.dtype
      float32 reads prompts several times faster.'
    - Context of 8192 tokens, the model's own.
    - 1Gi of KV cache holds 46592 tokens, or 5 of the longest requests.
    - 'Memory: 3.2Gi (0.25 weights, 1 KV cache, 1.7 runtime, 0.25 file cache at start-up).'
    - CPU request 2, for 0.25Gi of weights.
    - 2 threads, unpinned, following the request.
    - 'Compiled, which is faster and lengthens the first start most. engine.compile: false starts sooner.'
    - The model is cached on the claim plain-cache.
    - ReadWriteOnce (plain-cache) keeps all replicas on one node. To spread them, set cache.mode to PerReplica or cache.accessMode
      to ReadWriteMany.
    revision: a5e85e61fdfd0033a9bb198283f7c2678fedc376
    task: generate
    threads: 2
  readyReplicas: 1
  replicas: 1
  selector: cpuinference.dev/service=plain,cpuinference.dev/component=server
  url: http://plain.released.svc
---
apiVersion: apps/v1
kind: ControllerRevision
metadata:
  name: plain-1e242fd30e
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
data:
  format: 1
  fingerprint: b4a02613e7
  engine: vllm
  task: generate
  weights:
  - uri: hf://acme/tiny
    revision: main
    listing:
      revision: a5e85e61fdfd0033a9bb198283f7c2678fedc376
      files:
      - path: config.json
        size: 246
        digest: gitsha1:7e9691772c56ace3ad06894eff8d0e7e0e578bb3
      - path: model.safetensors
        size: 269060552
        digest: sha256:2bd8407033da88898893fc82f9a5678acbf3dce195d661ea769f8cc46dc4de1e
      - path: tokenizer.json
        size: 2
        digest: gitsha1:9e26dfeeb6e641a33dae4961196235bdb965b21b
      weightBytes: 269060552
      config:
        architectures:
        - ExampleForCausalLM
        hidden_size: 576
        intermediate_size: 1536
        max_position_embeddings: 8192
        num_attention_heads: 9
        num_hidden_layers: 30
        num_key_value_heads: 3
        torch_dtype: bfloat16
        vocab_size: 49152
      lacksChatTemplate: false
  modelName: acme/tiny
  servedNames: []
  plan:
    revision: a5e85e61fdfd0033a9bb198283f7c2678fedc376
    image: docker.io/vllm/vllm-openai-cpu:v0.32.0
    dtype: bfloat16
    maxModelLen: 8192
    kvCacheGiB: 1
    kvCacheTokens: 46592
    threads: 2
    compile: true
    cpu: '2'
    memory: 3000Mi
    memoryLimit: 3512Mi
    notes:
    - vLLM 0.32.0 with the upstream profile.
    - Planned for amd64. Pods avoid nodes whose feature labels lack AVX2.
    - 'bfloat16: half the memory of float32, and stable where float16 is not. On a CPU without BF16 instructions, engine.dtype
      float32 reads prompts several times faster.'
    - Context of 8192 tokens, the model's own.
    - 1Gi of KV cache holds 46592 tokens, or 5 of the longest requests.
    - 'Memory: 3.2Gi (0.25 weights, 1 KV cache, 1.7 runtime, 0.25 file cache at start-up).'
    - CPU request 2, for 0.25Gi of weights.
    - 2 threads, unpinned, following the request.
    - 'Compiled, which is faster and lengthens the first start most. engine.compile: false starts sooner.'
    - The model is cached on the claim plain-cache.
    - ReadWriteOnce (plain-cache) keeps all replicas on one node. To spread them, set cache.mode to PerReplica or cache.accessMode
      to ReadWriteMany.
  template:
    metadata:
      annotations:
        cpuinference.dev/template: 4a60ed0284
      labels:
        app.kubernetes.io/managed-by: cpuinfer
        claim.cpuinference.dev/plain-cache: mounted
        cpuinference.dev/component: server
        cpuinference.dev/service: plain
    spec:
      affinity:
        nodeAffinity:
          preferredDuringSchedulingIgnoredDuringExecution:
          - preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AMXBF16
                operator: In
                values:
                - 'true'
            weight: 50
          - preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX512BF16
                operator: In
                values:
                - 'true'
            weight: 40
          - preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX512F
                operator: In
                values:
                - 'true'
            weight: 30
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX2
                operator: In
                values:
                - 'true'
            - matchExpressions:
              - key: feature.node.kubernetes.io/cpu-model.vendor_id
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AESNI
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX2
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.ASIMD
                operator: DoesNotExist
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                claim.cpuinference.dev/plain-cache: mounted
            topologyKey: kubernetes.io/hostname
      automountServiceAccountToken: false
      containers:
      - args:
        - /cache/cpuinfer/plain/models/acme-tiny--a5e85e61fdfd0033a9bb198283f7c2678fedc376
        - --served-model-name=acme/tiny
        - --host=0.0.0.0
        - --port=8000
        - --middleware=cpuinfer_guard.Guard
        - --dtype=bfloat16
        - --max-model-len=8192
        - --max-num-seqs=64
        - --shutdown-timeout=45
        command:
        - vllm
        - serve
        env:
        - name: VLLM_CPU_KVCACHE_SPACE
          value: '1'
        - name: VLLM_CPU_OMP_THREADS_BIND
          value: nobind
        - name: OMP_NUM_THREADS
          value: '2'
        - name: VLLM_ENABLE_V1_MULTIPROCESSING
          value: '0'
        - name: VLLM_USE_AOT_COMPILE
          value: '0'
        - name: VLLM_CACHE_ROOT
          value: /tmp/kernels/vllm
        - name: TORCHINDUCTOR_CACHE_DIR
          value: /tmp/kernels/inductor
        - name: HF_HUB_OFFLINE
          value: '1'
        - name: HF_HOME
          value: /tmp/huggingface
        - name: VLLM_NO_USAGE_STATS
          value: '1'
        - name: HOME
          value: /tmp
        - name: USER
          value: vllm
        - name: PYTHONPATH
          value: /opt/cpuinfer
        - name: CPUINFER_MODEL
          value: acme/tiny
        - name: CPUINFER_TASK
          value: generate
        - name: CPUINFER_STEP_SECONDS
          value: '93'
        - name: CPUINFER_KEYS
          value: /var/run/cpuinfer/api-keys
        image: docker.io/vllm/vllm-openai-cpu:v0.32.0
        imagePullPolicy: IfNotPresent
        lifecycle:
          preStop:
            exec:
              command:
              - python3
              - /opt/cpuinfer/cpuinfer_guard.py
              - '8000'
        livenessProbe:
          failureThreshold: 4
          httpGet:
            path: /health
            port: 8000
          periodSeconds: 10
          terminationGracePeriodSeconds: 5
          timeoutSeconds: 10
        name: vllm
        ports:
        - containerPort: 8000
          name: http
          protocol: TCP
        readinessProbe:
          failureThreshold: 3
          httpGet:
            path: /health
            port: 8000
          periodSeconds: 5
          timeoutSeconds: 10
        resources:
          limits:
            cpu: '2'
            memory: 3512Mi
          requests:
            cpu: '2'
            memory: 3000Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        startupProbe:
          failureThreshold: 1213
          httpGet:
            path: /health/startup
            port: 8000
          periodSeconds: 1
          terminationGracePeriodSeconds: 5
          timeoutSeconds: 10
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        - mountPath: /cache
          name: cache
          readOnly: true
        - mountPath: /cache/cpuinfer/plain/kernels
          name: cache
          subPath: cpuinfer/plain/kernels
        - mountPath: /dev/shm
          name: shm
        - mountPath: /opt/cpuinfer
          name: files
          readOnly: true
        - mountPath: /var/run/cpuinfer
          name: api-keys
          readOnly: true
      enableServiceLinks: false
      initContainers:
      - command:
        - python
        - -m
        - cpuinfer.fetch
        - download
        env:
        - name: CPUINFER_FETCH
          value: '{"root":"/cache/cpuinfer/plain","items":[{"uri":"hf://acme/tiny","revision":"main","pin":"a5e85e61fdfd0033a9bb198283f7c2678fedc376","adapter":false}],"kernels":"23c9e6462f"}'
        - name: HOME
          value: /tmp
        - name: HF_ENDPOINT
          value: http://127.0.0.1:34527
        image: ghcr.io/cpuinfer/cpuinfer:0.1.0
        imagePullPolicy: IfNotPresent
        name: fetch
        resources:
          limits:
            cpu: '1'
            memory: 512Mi
          requests:
            cpu: '1'
            memory: 512Mi
        securityContext:
          allowPrivilegeEscalation: false
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
        volumeMounts:
        - mountPath: /tmp
          name: tmp
        - mountPath: /cache
          name: cache
      nodeSelector:
        kubernetes.io/arch: amd64
      securityContext:
        fsGroup: 1001
        fsGroupChangePolicy: OnRootMismatch
        runAsNonRoot: true
        runAsUser: 1001
        seccompProfile:
          type: RuntimeDefault
      shareProcessNamespace: true
      terminationGracePeriodSeconds: 600
      volumes:
      - name: cache
        persistentVolumeClaim:
          claimName: plain-cache
      - emptyDir:
          medium: Memory
          sizeLimit: 1Gi
        name: shm
      - emptyDir: {}
        name: tmp
      - configMap:
          name: plain-06d5c76d47
        name: files
      - name: api-keys
        secret:
          items:
          - key: OPENAI_API_KEY
            path: api-keys
          secretName: plain-connection
  files:
    cpuinfer_guard.py: "\"\"\"ASGI middleware that runs inside vLLM: it checks the API key, makes health truthful and drains\
      \ before a stop.\n\nRun as a script, it is the preStop hook. This file is mounted into images that we do not build,\
      \ so it uses the\nstandard library of Python 3.9 alone.\n\"\"\"\n\nfrom __future__ import annotations\n\nimport asyncio\n\
      import hmac\nimport http.client\nimport json\nimport os\nimport signal\nimport sys\nimport time\nfrom collections.abc\
      \ import Awaitable, Callable\nfrom contextlib import suppress\nfrom pathlib import Path\nfrom typing import Any, NamedTuple\n\
      \nScope = dict[str, Any]\nMessage = dict[str, Any]\nReceive = Callable[[], Awaitable[Message]]\nSend = Callable[[Message],\
      \ Awaitable[None]]\nApp = Callable[[Scope, Receive, Send], Awaitable[None]]\n\nFROZEN_LINE = \"cpuinfer: the engine\
      \ has made no progress\"\nTRIAL_FAILED_LINE = \"cpuinfer: a trial request failed\"\nIDLE_HEADER = \"x-cpuinfer-idle-seconds\"\
      \nKEY_NEEDED = \"Send a valid API key as 'Authorization: Bearer <key>'.\"\n\nTRIALS: dict[str, tuple[str, Message]]\
      \ = {\n    \"generate\": (\"/v1/completions\", {\"prompt\": \"Hello\", \"max_tokens\": 1}),\n    \"embed\": (\"/v1/embeddings\"\
      , {\"input\": \"Hello\"}),\n    \"rerank\": (\"/v1/rerank\", {\"query\": \"Hello\", \"documents\": [\"Hello\"]}),\n\
      }\n\n# Cache use is among them because no token is counted until the last chunk of a long prompt.\nPROGRESS = (\n  \
      \  b\"vllm:prompt_tokens_total\",\n    b\"vllm:generation_tokens_total\",\n    b\"vllm:kv_cache_usage_perc\",\n    b\"\
      vllm:gpu_cache_usage_perc\",\n)\n\n\nclass Process(NamedTuple):\n    pid: int\n    parent: int\n    cpu_ticks: int\n\
      \n\nclass Guard:\n    sample_seconds = 5.0\n    idle_seconds = 30.0\n    \"\"\"An engine that shows no progress for\
      \ this long is given a trial request.\"\"\"\n    quiet_seconds = 6.0\n    \"\"\"Time for endpoints to be withdrawn,\
      \ and for vLLM to close idle connections, which it does after five.\"\"\"\n\n    def __init__(self, app: App) -> None:\n\
      \        self.app = app\n        self.model = os.environ[\"CPUINFER_MODEL\"]\n        self.task = os.environ[\"CPUINFER_TASK\"\
      ]\n        self.step_seconds = float(os.environ[\"CPUINFER_STEP_SECONDS\"])\n        self.keys_file = os.environ.get(\"\
      CPUINFER_KEYS\")\n        self.watchdog: asyncio.Task[None] | None = None\n        self.proven = False\n        self.frozen\
      \ = False\n        self.progress_at = self.request_at = time.monotonic()\n        self.requests = 0\n        self.drains\
      \ = 0\n\n    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:\n        path = scope.get(\"\
      path\")\n        if path == \"/health/startup\":\n            await self.health(scope, receive, send, may_pass=True)\n\
      \        elif path == \"/health\":\n            await self.health(scope, receive, send, may_pass=not self.frozen)\n\
      \        elif path == \"/health/drain\":\n            await self.drain(receive)\n            await respond(send, 200,\
      \ \"Drained.\")\n        elif path in (\"/metrics\", \"/metrics/\"):\n            await self.metrics(scope, receive,\
      \ send)\n        elif scope[\"type\"] == \"lifespan\" or is_preflight(scope):\n            await self.app(scope, receive,\
      \ send)\n        elif self.is_authorized(scope):\n            await self.serve(scope, receive, send)\n        elif scope[\"\
      type\"] == \"websocket\":\n            await send({\"type\": \"websocket.close\", \"code\": 1008})\n        else:\n\
      \            await respond(send, 401, KEY_NEEDED)\n\n    def is_authorized(self, scope: Scope) -> bool:\n        return\
      \ admits(self.keys_file, dict(scope[\"headers\"]).get(b\"authorization\", b\"\"))\n\n    async def metrics(self, scope:\
      \ Scope, receive: Receive, send: Send) -> None:\n        \"\"\"vLLM's counters cannot tell when a client last asked,\
      \ because they count the trials too.\"\"\"\n        idle = 0 if self.requests else time.monotonic() - self.request_at\n\
      \n        async def send_idleness(message: Message) -> None:\n            await send(with_header(message, IDLE_HEADER.encode(),\
      \ b\"%d\" % idle))\n\n        await self.app(scope, receive, send_idleness)\n\n    async def serve(self, scope: Scope,\
      \ receive: Receive, send: Send) -> None:\n        async def send_closing(message: Message) -> None:\n            # A\
      \ client that keeps its connection would go on talking to this pod after it has left the Service.\n            await\
      \ send(with_header(message, b\"connection\", b\"close\") if self.drains else message)\n\n        self.requests += 1\n\
      \        try:\n            await self.app(scope, receive, send_closing)\n        finally:\n            self.requests\
      \ -= 1\n            self.request_at = time.monotonic()\n\n    async def drain(self, receive: Receive) -> None:\n   \
      \     \"\"\"Holds the preStop hook until no request is left. It refuses nothing, so anyone may call it.\"\"\"\n    \
      \    began = time.monotonic()\n        hung_up = asyncio.ensure_future(disconnection(receive))\n        self.drains\
      \ += 1\n        try:\n            while not self.frozen and not hung_up.done():\n                if not self.requests\
      \ and time.monotonic() - max(began, self.request_at) > self.quiet_seconds:\n                    break\n            \
      \    await asyncio.wait([hung_up], timeout=0.1)\n        finally:\n            self.drains -= 1\n            hung_up.cancel()\n\
      \n    async def health(self, scope: Scope, receive: Receive, send: Send, may_pass: bool) -> None:\n        if self.watchdog\
      \ is None or self.watchdog.done():\n            self.watchdog = asyncio.ensure_future(self.watch(dict(scope)))\n   \
      \     if self.proven and may_pass:\n            await self.app({**scope, \"path\": \"/health\", \"raw_path\": b\"/health\"\
      }, receive, send)\n        else:\n            await respond(send, 503, \"The engine is frozen.\" if self.frozen else\
      \ \"The engine has not answered yet.\")\n\n    async def watch(self, scope: Scope) -> None:\n        \"\"\"A busy engine\
      \ moves its counters, and an idle one answers a trial. A frozen one does neither.\"\"\"\n        trial: asyncio.Task[None]\
      \ | None = None\n        counters: list[bytes] = []\n        ticks, computing_at = 0, time.monotonic()\n        while\
      \ True:\n            silence = time.monotonic() - self.progress_at\n            if (trial is None or trial.done()) and\
      \ (not self.proven or silence > self.idle_seconds):\n                trial = asyncio.ensure_future(self.try_engine(scope))\n\
      \            # One step can take minutes, but only in an engine that is using the CPU.\n            is_computing = time.monotonic()\
      \ - computing_at < self.idle_seconds\n            patience = self.idle_seconds + (self.step_seconds if is_computing\
      \ else self.idle_seconds)\n            was_frozen, self.frozen = self.frozen, self.proven and silence > patience\n \
      \           if self.frozen and not was_frozen:\n                print(f\"{FROZEN_LINE} for {silence:.0f} s.\", file=sys.stderr,\
      \ flush=True)\n\n            await asyncio.sleep(self.sample_seconds)\n            _, metrics = await self.call(scope,\
      \ \"GET\", \"/metrics\")\n            earlier_counters, counters = counters, [each for each in metrics.splitlines()\
      \ if each.startswith(PROGRESS)]\n            if counters != earlier_counters:\n                self.progress_at = time.monotonic()\n\
      \            earlier_ticks, ticks = ticks, sum(process.cpu_ticks for process in other_processes())\n            if ticks\
      \ > earlier_ticks + 1:\n                computing_at = time.monotonic()\n\n    async def try_engine(self, scope: Scope)\
      \ -> None:\n        path, request = TRIALS[self.task]\n        status, answer = await self.call(scope, \"POST\", path,\
      \ json.dumps({\"model\": self.model, **request}).encode())\n        if status == 200:\n            self.proven, self.progress_at\
      \ = True, time.monotonic()\n        else:\n            print(f\"{TRIAL_FAILED_LINE}: {status} {answer[:300].decode(errors='replace')}\"\
      , file=sys.stderr, flush=True)\n\n    async def call(self, scope: Scope, method: str, path: str, body: bytes = b\"\"\
      ) -> tuple[int, bytes]:\n        \"\"\"A request to vLLM that never leaves the process.\"\"\"\n        inbox: asyncio.Queue[Message]\
      \ = asyncio.Queue()\n        inbox.put_nowait({\"type\": \"http.request\", \"body\": body})\n        sent: list[Message]\
      \ = []\n\n        async def send(message: Message) -> None:\n            sent.append(message)\n\n        headers = [(b\"\
      content-type\", b\"application/json\"), (b\"content-length\", b\"%d\" % len(body))]\n        request = {**scope, \"\
      method\": method, \"path\": path, \"raw_path\": path.encode(), \"query_string\": b\"\"}\n        try:\n            await\
      \ self.app({**request, \"type\": \"http\", \"headers\": headers}, inbox.get, send)\n        except Exception as error:\n\
      \            return 500, repr(error).encode()\n        return sent[0][\"status\"], b\"\".join(message.get(\"body\",\
      \ b\"\") for message in sent)\n\n\ndef admits(keys_file: str | None, authorization: bytes) -> bool:\n    if keys_file\
      \ is None:\n        return True\n    scheme, _, offered = authorization.partition(b\" \")\n    # Read each time: the\
      \ kubelet swaps the file when the Secret changes.\n    keys = split_keys(Path(keys_file).read_bytes())\n    return scheme.lower()\
      \ == b\"bearer\" and any(hmac.compare_digest(offered.strip(), key.encode()) for key in keys)\n\n\ndef with_header(message:\
      \ Message, name: bytes, value: bytes) -> Message:\n    if message[\"type\"] != \"http.response.start\":\n        return\
      \ message\n    return {**message, \"headers\": [*message.get(\"headers\", []), (name, value)]}\n\n\ndef split_keys(content:\
      \ bytes) -> list[str]:\n    return [key for line in content.decode(\"utf-8-sig\", \"replace\").splitlines() if (key\
      \ := line.strip())]\n\n\ndef is_preflight(scope: Scope) -> bool:\n    \"\"\"A browser sends no key with it, and vLLM's\
      \ CORS layer answers it before any route.\"\"\"\n    names = {name for name, _ in scope[\"headers\"]}\n    return scope.get(\"\
      method\") == \"OPTIONS\" and {b\"origin\", b\"access-control-request-method\"} <= names\n\n\nasync def disconnection(receive:\
      \ Receive) -> None:\n    while (await receive())[\"type\"] != \"http.disconnect\":\n        pass\n\n\nasync def respond(send:\
      \ Send, status: int, message: str) -> None:\n    body = json.dumps({\"error\": {\"message\": message, \"code\": status}}\
      \ if status >= 400 else {}).encode()\n    headers = [(b\"content-type\", b\"application/json\"), (b\"content-length\"\
      , b\"%d\" % len(body))]\n    if status == 401:\n        headers.append((b\"www-authenticate\", b\"Bearer\"))\n    await\
      \ send({\"type\": \"http.response.start\", \"status\": status, \"headers\": headers})\n    await send({\"type\": \"\
      http.response.body\", \"body\": body})\n\n\ndef stop(port: int) -> None:\n    connection = http.client.HTTPConnection(\"\
      127.0.0.1\", port)\n    try:\n        connection.request(\"GET\", \"/health/drain\")\n    except ConnectionRefusedError:\n\
      \        # While it loads, vLLM swallows SIGTERM and would hold its memory for the whole grace period.\n        for\
      \ process in other_processes():\n            if process.parent == 0:\n                os.kill(process.pid, signal.SIGKILL)\n\
      \    else:\n        connection.getresponse()\n\n\ndef other_processes() -> list[Process]:\n    \"\"\"Those of this container,\
      \ which shares its process namespace with the pod but not its cgroup.\"\"\"\n    own_cgroup = Path(\"/proc/self/cgroup\"\
      ).read_text()\n    found = []\n    for folder in Path(\"/proc\").glob(\"[0-9]*\"):\n        with suppress(OSError):\n\
      \            if int(folder.name) != os.getpid() and (folder / \"cgroup\").read_text() == own_cgroup:\n             \
      \   stat = (folder / \"stat\").read_text().rpartition(\")\")[2].split()\n                found.append(Process(int(folder.name),\
      \ parent=int(stat[1]), cpu_ticks=int(stat[11]) + int(stat[12])))\n    return found\n\n\nif __name__ == \"__main__\"\
      :\n    stop(int(sys.argv[1]))\n"
    sitecustomize.py: "\"\"\"Shortens vLLM's start, most of which is three Python processes importing it. Mounted as `sitecustomize.py`.\n\
      \nLike the guard, it runs in images that we do not build, and uses the standard library of Python 3.9 alone.\n\"\"\"\
      \n\nimport gc\nimport sys\nfrom importlib.machinery import PathFinder\nfrom importlib.util import find_spec, module_from_spec\n\
      from pathlib import Path\n\nBYTECODE = \"/tmp/kernels/bytecode\"\n\n_IMPORTING_THRESHOLD = 100_000\n\n\ndef keep_bytecode()\
      \ -> None:\n    \"\"\"An image that ships none would compile every module on every start, since its root is read-only.\"\
      \"\"\n    vllm = find_spec(\"vllm\")\n    if vllm and vllm.cached and not Path(vllm.cached).exists():\n        sys.pycache_prefix\
      \ = BYTECODE\n\n\ndef collect_rarely_while_importing() -> None:\n    \"\"\"Imports make no garbage, and looking for\
      \ some takes a fifth of their time.\"\"\"\n    usual, modules = gc.get_threshold(), 0\n\n    def restore_when_done(phase:\
      \ str, _: object) -> None:\n        nonlocal modules\n        if phase == \"stop\":\n            if modules == len(sys.modules):\n\
      \                gc.set_threshold(*usual)\n                gc.callbacks.remove(restore_when_done)\n            modules\
      \ = len(sys.modules)\n\n    gc.set_threshold(_IMPORTING_THRESHOLD)\n    gc.callbacks.append(restore_when_done)\n\n\n\
      def run_the_images_own() -> None:\n    later = sys.path[sys.path.index(str(Path(__file__).parent)) + 1 :]\n    if (theirs\
      \ := PathFinder.find_spec(__name__, later)) and theirs.loader:\n        theirs.loader.exec_module(module_from_spec(theirs))\n\
      \n\nif __name__ == \"sitecustomize\":\n    keep_bytecode()\n    collect_rarely_while_importing()\n    run_the_images_own()\n"
  sharedClaim: plain-cache
  claimBytes: 2147483648
  singleNodeClaims:
  - plain-cache
  sharedToken: false
  versionAssumed: false
  needsRoot: false
  baseline: 4a60ed0284
  automatic: false
  spec:
    model:
      uri: acme/tiny
  servedAt: '2026-12-31T21:22:11Z'
  pruned: false
revision: 2
---
apiVersion: v1
kind: Secret
metadata:
  name: plain-connection
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  annotations:
    cpuinference.dev/applied: 2abdb0fed2
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
data:
  MODEL: YWNtZS90aW55
  OPENAI_API_KEY: c2stMGFmMWI1NDVjNTAzNmY5NGYyZjMwNzkzNjQzMDQwNzZhMTk3N2JiMjI0NjBhYTMx
  OPENAI_BASE_URL: aHR0cDovL3BsYWluLnJlbGVhc2VkLnN2Yy92MQ==
type: Opaque
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: plain-06d5c76d47
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  annotations:
    cpuinference.dev/applied: f5831263d1
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
immutable: true
data:
  cpuinfer_guard.py: "\"\"\"ASGI middleware that runs inside vLLM: it checks the API key, makes health truthful and drains\
    \ before a stop.\n\nRun as a script, it is the preStop hook. This file is mounted into images that we do not build, so\
    \ it uses the\nstandard library of Python 3.9 alone.\n\"\"\"\n\nfrom __future__ import annotations\n\nimport asyncio\n\
    import hmac\nimport http.client\nimport json\nimport os\nimport signal\nimport sys\nimport time\nfrom collections.abc\
    \ import Awaitable, Callable\nfrom contextlib import suppress\nfrom pathlib import Path\nfrom typing import Any, NamedTuple\n\
    \nScope = dict[str, Any]\nMessage = dict[str, Any]\nReceive = Callable[[], Awaitable[Message]]\nSend = Callable[[Message],\
    \ Awaitable[None]]\nApp = Callable[[Scope, Receive, Send], Awaitable[None]]\n\nFROZEN_LINE = \"cpuinfer: the engine has\
    \ made no progress\"\nTRIAL_FAILED_LINE = \"cpuinfer: a trial request failed\"\nIDLE_HEADER = \"x-cpuinfer-idle-seconds\"\
    \nKEY_NEEDED = \"Send a valid API key as 'Authorization: Bearer <key>'.\"\n\nTRIALS: dict[str, tuple[str, Message]] =\
    \ {\n    \"generate\": (\"/v1/completions\", {\"prompt\": \"Hello\", \"max_tokens\": 1}),\n    \"embed\": (\"/v1/embeddings\"\
    , {\"input\": \"Hello\"}),\n    \"rerank\": (\"/v1/rerank\", {\"query\": \"Hello\", \"documents\": [\"Hello\"]}),\n}\n\
    \n# Cache use is among them because no token is counted until the last chunk of a long prompt.\nPROGRESS = (\n    b\"\
    vllm:prompt_tokens_total\",\n    b\"vllm:generation_tokens_total\",\n    b\"vllm:kv_cache_usage_perc\",\n    b\"vllm:gpu_cache_usage_perc\"\
    ,\n)\n\n\nclass Process(NamedTuple):\n    pid: int\n    parent: int\n    cpu_ticks: int\n\n\nclass Guard:\n    sample_seconds\
    \ = 5.0\n    idle_seconds = 30.0\n    \"\"\"An engine that shows no progress for this long is given a trial request.\"\
    \"\"\n    quiet_seconds = 6.0\n    \"\"\"Time for endpoints to be withdrawn, and for vLLM to close idle connections, which\
    \ it does after five.\"\"\"\n\n    def __init__(self, app: App) -> None:\n        self.app = app\n        self.model =\
    \ os.environ[\"CPUINFER_MODEL\"]\n        self.task = os.environ[\"CPUINFER_TASK\"]\n        self.step_seconds = float(os.environ[\"\
    CPUINFER_STEP_SECONDS\"])\n        self.keys_file = os.environ.get(\"CPUINFER_KEYS\")\n        self.watchdog: asyncio.Task[None]\
    \ | None = None\n        self.proven = False\n        self.frozen = False\n        self.progress_at = self.request_at\
    \ = time.monotonic()\n        self.requests = 0\n        self.drains = 0\n\n    async def __call__(self, scope: Scope,\
    \ receive: Receive, send: Send) -> None:\n        path = scope.get(\"path\")\n        if path == \"/health/startup\":\n\
    \            await self.health(scope, receive, send, may_pass=True)\n        elif path == \"/health\":\n            await\
    \ self.health(scope, receive, send, may_pass=not self.frozen)\n        elif path == \"/health/drain\":\n            await\
    \ self.drain(receive)\n            await respond(send, 200, \"Drained.\")\n        elif path in (\"/metrics\", \"/metrics/\"\
    ):\n            await self.metrics(scope, receive, send)\n        elif scope[\"type\"] == \"lifespan\" or is_preflight(scope):\n\
    \            await self.app(scope, receive, send)\n        elif self.is_authorized(scope):\n            await self.serve(scope,\
    \ receive, send)\n        elif scope[\"type\"] == \"websocket\":\n            await send({\"type\": \"websocket.close\"\
    , \"code\": 1008})\n        else:\n            await respond(send, 401, KEY_NEEDED)\n\n    def is_authorized(self, scope:\
    \ Scope) -> bool:\n        return admits(self.keys_file, dict(scope[\"headers\"]).get(b\"authorization\", b\"\"))\n\n\
    \    async def metrics(self, scope: Scope, receive: Receive, send: Send) -> None:\n        \"\"\"vLLM's counters cannot\
    \ tell when a client last asked, because they count the trials too.\"\"\"\n        idle = 0 if self.requests else time.monotonic()\
    \ - self.request_at\n\n        async def send_idleness(message: Message) -> None:\n            await send(with_header(message,\
    \ IDLE_HEADER.encode(), b\"%d\" % idle))\n\n        await self.app(scope, receive, send_idleness)\n\n    async def serve(self,\
    \ scope: Scope, receive: Receive, send: Send) -> None:\n        async def send_closing(message: Message) -> None:\n  \
    \          # A client that keeps its connection would go on talking to this pod after it has left the Service.\n     \
    \       await send(with_header(message, b\"connection\", b\"close\") if self.drains else message)\n\n        self.requests\
    \ += 1\n        try:\n            await self.app(scope, receive, send_closing)\n        finally:\n            self.requests\
    \ -= 1\n            self.request_at = time.monotonic()\n\n    async def drain(self, receive: Receive) -> None:\n     \
    \   \"\"\"Holds the preStop hook until no request is left. It refuses nothing, so anyone may call it.\"\"\"\n        began\
    \ = time.monotonic()\n        hung_up = asyncio.ensure_future(disconnection(receive))\n        self.drains += 1\n    \
    \    try:\n            while not self.frozen and not hung_up.done():\n                if not self.requests and time.monotonic()\
    \ - max(began, self.request_at) > self.quiet_seconds:\n                    break\n                await asyncio.wait([hung_up],\
    \ timeout=0.1)\n        finally:\n            self.drains -= 1\n            hung_up.cancel()\n\n    async def health(self,\
    \ scope: Scope, receive: Receive, send: Send, may_pass: bool) -> None:\n        if self.watchdog is None or self.watchdog.done():\n\
    \            self.watchdog = asyncio.ensure_future(self.watch(dict(scope)))\n        if self.proven and may_pass:\n  \
    \          await self.app({**scope, \"path\": \"/health\", \"raw_path\": b\"/health\"}, receive, send)\n        else:\n\
    \            await respond(send, 503, \"The engine is frozen.\" if self.frozen else \"The engine has not answered yet.\"\
    )\n\n    async def watch(self, scope: Scope) -> None:\n        \"\"\"A busy engine moves its counters, and an idle one\
    \ answers a trial. A frozen one does neither.\"\"\"\n        trial: asyncio.Task[None] | None = None\n        counters:\
    \ list[bytes] = []\n        ticks, computing_at = 0, time.monotonic()\n        while True:\n            silence = time.monotonic()\
    \ - self.progress_at\n            if (trial is None or trial.done()) and (not self.proven or silence > self.idle_seconds):\n\
    \                trial = asyncio.ensure_future(self.try_engine(scope))\n            # One step can take minutes, but only\
    \ in an engine that is using the CPU.\n            is_computing = time.monotonic() - computing_at < self.idle_seconds\n\
    \            patience = self.idle_seconds + (self.step_seconds if is_computing else self.idle_seconds)\n            was_frozen,\
    \ self.frozen = self.frozen, self.proven and silence > patience\n            if self.frozen and not was_frozen:\n    \
    \            print(f\"{FROZEN_LINE} for {silence:.0f} s.\", file=sys.stderr, flush=True)\n\n            await asyncio.sleep(self.sample_seconds)\n\
    \            _, metrics = await self.call(scope, \"GET\", \"/metrics\")\n            earlier_counters, counters = counters,\
    \ [each for each in metrics.splitlines() if each.startswith(PROGRESS)]\n            if counters != earlier_counters:\n\
    \                self.progress_at = time.monotonic()\n            earlier_ticks, ticks = ticks, sum(process.cpu_ticks\
    \ for process in other_processes())\n            if ticks > earlier_ticks + 1:\n                computing_at = time.monotonic()\n\
    \n    async def try_engine(self, scope: Scope) -> None:\n        path, request = TRIALS[self.task]\n        status, answer\
    \ = await self.call(scope, \"POST\", path, json.dumps({\"model\": self.model, **request}).encode())\n        if status\
    \ == 200:\n            self.proven, self.progress_at = True, time.monotonic()\n        else:\n            print(f\"{TRIAL_FAILED_LINE}:\
    \ {status} {answer[:300].decode(errors='replace')}\", file=sys.stderr, flush=True)\n\n    async def call(self, scope:\
    \ Scope, method: str, path: str, body: bytes = b\"\") -> tuple[int, bytes]:\n        \"\"\"A request to vLLM that never\
    \ leaves the process.\"\"\"\n        inbox: asyncio.Queue[Message] = asyncio.Queue()\n        inbox.put_nowait({\"type\"\
    : \"http.request\", \"body\": body})\n        sent: list[Message] = []\n\n        async def send(message: Message) ->\
    \ None:\n            sent.append(message)\n\n        headers = [(b\"content-type\", b\"application/json\"), (b\"content-length\"\
    , b\"%d\" % len(body))]\n        request = {**scope, \"method\": method, \"path\": path, \"raw_path\": path.encode(),\
    \ \"query_string\": b\"\"}\n        try:\n            await self.app({**request, \"type\": \"http\", \"headers\": headers},\
    \ inbox.get, send)\n        except Exception as error:\n            return 500, repr(error).encode()\n        return sent[0][\"\
    status\"], b\"\".join(message.get(\"body\", b\"\") for message in sent)\n\n\ndef admits(keys_file: str | None, authorization:\
    \ bytes) -> bool:\n    if keys_file is None:\n        return True\n    scheme, _, offered = authorization.partition(b\"\
    \ \")\n    # Read each time: the kubelet swaps the file when the Secret changes.\n    keys = split_keys(Path(keys_file).read_bytes())\n\
    \    return scheme.lower() == b\"bearer\" and any(hmac.compare_digest(offered.strip(), key.encode()) for key in keys)\n\
    \n\ndef with_header(message: Message, name: bytes, value: bytes) -> Message:\n    if message[\"type\"] != \"http.response.start\"\
    :\n        return message\n    return {**message, \"headers\": [*message.get(\"headers\", []), (name, value)]}\n\n\ndef\
    \ split_keys(content: bytes) -> list[str]:\n    return [key for line in content.decode(\"utf-8-sig\", \"replace\").splitlines()\
    \ if (key := line.strip())]\n\n\ndef is_preflight(scope: Scope) -> bool:\n    \"\"\"A browser sends no key with it, and\
    \ vLLM's CORS layer answers it before any route.\"\"\"\n    names = {name for name, _ in scope[\"headers\"]}\n    return\
    \ scope.get(\"method\") == \"OPTIONS\" and {b\"origin\", b\"access-control-request-method\"} <= names\n\n\nasync def disconnection(receive:\
    \ Receive) -> None:\n    while (await receive())[\"type\"] != \"http.disconnect\":\n        pass\n\n\nasync def respond(send:\
    \ Send, status: int, message: str) -> None:\n    body = json.dumps({\"error\": {\"message\": message, \"code\": status}}\
    \ if status >= 400 else {}).encode()\n    headers = [(b\"content-type\", b\"application/json\"), (b\"content-length\"\
    , b\"%d\" % len(body))]\n    if status == 401:\n        headers.append((b\"www-authenticate\", b\"Bearer\"))\n    await\
    \ send({\"type\": \"http.response.start\", \"status\": status, \"headers\": headers})\n    await send({\"type\": \"http.response.body\"\
    , \"body\": body})\n\n\ndef stop(port: int) -> None:\n    connection = http.client.HTTPConnection(\"127.0.0.1\", port)\n\
    \    try:\n        connection.request(\"GET\", \"/health/drain\")\n    except ConnectionRefusedError:\n        # While\
    \ it loads, vLLM swallows SIGTERM and would hold its memory for the whole grace period.\n        for process in other_processes():\n\
    \            if process.parent == 0:\n                os.kill(process.pid, signal.SIGKILL)\n    else:\n        connection.getresponse()\n\
    \n\ndef other_processes() -> list[Process]:\n    \"\"\"Those of this container, which shares its process namespace with\
    \ the pod but not its cgroup.\"\"\"\n    own_cgroup = Path(\"/proc/self/cgroup\").read_text()\n    found = []\n    for\
    \ folder in Path(\"/proc\").glob(\"[0-9]*\"):\n        with suppress(OSError):\n            if int(folder.name) != os.getpid()\
    \ and (folder / \"cgroup\").read_text() == own_cgroup:\n                stat = (folder / \"stat\").read_text().rpartition(\"\
    )\")[2].split()\n                found.append(Process(int(folder.name), parent=int(stat[1]), cpu_ticks=int(stat[11]) +\
    \ int(stat[12])))\n    return found\n\n\nif __name__ == \"__main__\":\n    stop(int(sys.argv[1]))\n"
  sitecustomize.py: "\"\"\"Shortens vLLM's start, most of which is three Python processes importing it. Mounted as `sitecustomize.py`.\n\
    \nLike the guard, it runs in images that we do not build, and uses the standard library of Python 3.9 alone.\n\"\"\"\n\
    \nimport gc\nimport sys\nfrom importlib.machinery import PathFinder\nfrom importlib.util import find_spec, module_from_spec\n\
    from pathlib import Path\n\nBYTECODE = \"/tmp/kernels/bytecode\"\n\n_IMPORTING_THRESHOLD = 100_000\n\n\ndef keep_bytecode()\
    \ -> None:\n    \"\"\"An image that ships none would compile every module on every start, since its root is read-only.\"\
    \"\"\n    vllm = find_spec(\"vllm\")\n    if vllm and vllm.cached and not Path(vllm.cached).exists():\n        sys.pycache_prefix\
    \ = BYTECODE\n\n\ndef collect_rarely_while_importing() -> None:\n    \"\"\"Imports make no garbage, and looking for some\
    \ takes a fifth of their time.\"\"\"\n    usual, modules = gc.get_threshold(), 0\n\n    def restore_when_done(phase: str,\
    \ _: object) -> None:\n        nonlocal modules\n        if phase == \"stop\":\n            if modules == len(sys.modules):\n\
    \                gc.set_threshold(*usual)\n                gc.callbacks.remove(restore_when_done)\n            modules\
    \ = len(sys.modules)\n\n    gc.set_threshold(_IMPORTING_THRESHOLD)\n    gc.callbacks.append(restore_when_done)\n\n\ndef\
    \ run_the_images_own() -> None:\n    later = sys.path[sys.path.index(str(Path(__file__).parent)) + 1 :]\n    if (theirs\
    \ := PathFinder.find_spec(__name__, later)) and theirs.loader:\n        theirs.loader.exec_module(module_from_spec(theirs))\n\
    \n\nif __name__ == \"sitecustomize\":\n    keep_bytecode()\n    collect_rarely_while_importing()\n    run_the_images_own()\n"
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: plain-cache
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  annotations:
    cpuinference.dev/applied: 67bb285e5e
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
spec:
  accessModes:
  - ReadWriteOnce
  resources:
    requests:
      storage: 2Gi
  volumeMode: Filesystem
---
apiVersion: v1
kind: Service
metadata:
  name: plain
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  annotations:
    cpuinference.dev/applied: 49ebe8e497
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
spec:
  ports:
  - name: http
    protocol: TCP
    port: 80
    targetPort: 8000
  selector:
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  type: ClusterIP
  sessionAffinity: None
  ipFamilies:
  - IPv4
  ipFamilyPolicy: SingleStack
  internalTrafficPolicy: Cluster
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: plain
  namespace: released
  labels:
    app.kubernetes.io/managed-by: cpuinfer
    cpuinference.dev/component: server
    cpuinference.dev/service: plain
  annotations:
    cpuinference.dev/applied: 0de485a570
  ownerReferences:
  - apiVersion: cpuinference.dev/v1alpha1
    kind: CpuInferenceService
    name: plain
    uid: 3b47ddb8-18d3-4b74-8457-c8db367cde7c
    controller: true
spec:
  replicas: 1
  selector:
    matchLabels:
      cpuinference.dev/component: server
      cpuinference.dev/service: plain
  template:
    metadata:
      labels:
        app.kubernetes.io/managed-by: cpuinfer
        claim.cpuinference.dev/plain-cache: mounted
        cpuinference.dev/component: server
        cpuinference.dev/service: plain
      annotations:
        cpuinference.dev/template: 4a60ed0284
    spec:
      volumes:
      - name: cache
        persistentVolumeClaim:
          claimName: plain-cache
      - name: shm
        emptyDir:
          medium: Memory
          sizeLimit: 1Gi
      - name: tmp
        emptyDir: {}
      - name: files
        configMap:
          name: plain-06d5c76d47
          defaultMode: 420
      - name: api-keys
        secret:
          secretName: plain-connection
          items:
          - key: OPENAI_API_KEY
            path: api-keys
          defaultMode: 420
      initContainers:
      - name: fetch
        image: ghcr.io/cpuinfer/cpuinfer:0.1.0
        command:
        - python
        - -m
        - cpuinfer.fetch
        - download
        env:
        - name: CPUINFER_FETCH
          value: '{"root":"/cache/cpuinfer/plain","items":[{"uri":"hf://acme/tiny","revision":"main","pin":"a5e85e61fdfd0033a9bb198283f7c2678fedc376","adapter":false}],"kernels":"23c9e6462f"}'
        - name: HOME
          value: /tmp
        - name: HF_ENDPOINT
          value: http://127.0.0.1:34527
        resources:
          limits:
            cpu: '1'
            memory: 512Mi
          requests:
            cpu: '1'
            memory: 512Mi
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: cache
          mountPath: /cache
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext:
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
      containers:
      - name: vllm
        image: docker.io/vllm/vllm-openai-cpu:v0.32.0
        command:
        - vllm
        - serve
        args:
        - /cache/cpuinfer/plain/models/acme-tiny--a5e85e61fdfd0033a9bb198283f7c2678fedc376
        - --served-model-name=acme/tiny
        - --host=0.0.0.0
        - --port=8000
        - --middleware=cpuinfer_guard.Guard
        - --dtype=bfloat16
        - --max-model-len=8192
        - --max-num-seqs=64
        - --shutdown-timeout=45
        ports:
        - name: http
          containerPort: 8000
          protocol: TCP
        env:
        - name: VLLM_CPU_KVCACHE_SPACE
          value: '1'
        - name: VLLM_CPU_OMP_THREADS_BIND
          value: nobind
        - name: OMP_NUM_THREADS
          value: '2'
        - name: VLLM_ENABLE_V1_MULTIPROCESSING
          value: '0'
        - name: VLLM_USE_AOT_COMPILE
          value: '0'
        - name: VLLM_CACHE_ROOT
          value: /tmp/kernels/vllm
        - name: TORCHINDUCTOR_CACHE_DIR
          value: /tmp/kernels/inductor
        - name: HF_HUB_OFFLINE
          value: '1'
        - name: HF_HOME
          value: /tmp/huggingface
        - name: VLLM_NO_USAGE_STATS
          value: '1'
        - name: HOME
          value: /tmp
        - name: USER
          value: vllm
        - name: PYTHONPATH
          value: /opt/cpuinfer
        - name: CPUINFER_MODEL
          value: acme/tiny
        - name: CPUINFER_TASK
          value: generate
        - name: CPUINFER_STEP_SECONDS
          value: '93'
        - name: CPUINFER_KEYS
          value: /var/run/cpuinfer/api-keys
        resources:
          limits:
            cpu: '2'
            memory: 3512Mi
          requests:
            cpu: '2'
            memory: 3000Mi
        volumeMounts:
        - name: tmp
          mountPath: /tmp
        - name: cache
          readOnly: true
          mountPath: /cache
        - name: cache
          mountPath: /cache/cpuinfer/plain/kernels
          subPath: cpuinfer/plain/kernels
        - name: shm
          mountPath: /dev/shm
        - name: files
          readOnly: true
          mountPath: /opt/cpuinfer
        - name: api-keys
          readOnly: true
          mountPath: /var/run/cpuinfer
        livenessProbe:
          httpGet:
            path: /health
            port: 8000
            scheme: HTTP
          timeoutSeconds: 10
          periodSeconds: 10
          successThreshold: 1
          failureThreshold: 4
          terminationGracePeriodSeconds: 5
        readinessProbe:
          httpGet:
            path: /health
            port: 8000
            scheme: HTTP
          timeoutSeconds: 10
          periodSeconds: 5
          successThreshold: 1
          failureThreshold: 3
        startupProbe:
          httpGet:
            path: /health/startup
            port: 8000
            scheme: HTTP
          timeoutSeconds: 10
          periodSeconds: 1
          successThreshold: 1
          failureThreshold: 1213
          terminationGracePeriodSeconds: 5
        lifecycle:
          preStop:
            exec:
              command:
              - python3
              - /opt/cpuinfer/cpuinfer_guard.py
              - '8000'
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: IfNotPresent
        securityContext:
          capabilities:
            drop:
            - ALL
          readOnlyRootFilesystem: true
          allowPrivilegeEscalation: false
      restartPolicy: Always
      terminationGracePeriodSeconds: 600
      dnsPolicy: ClusterFirst
      nodeSelector:
        kubernetes.io/arch: amd64
      automountServiceAccountToken: false
      shareProcessNamespace: true
      securityContext:
        runAsUser: 1001
        runAsNonRoot: true
        fsGroup: 1001
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile:
          type: RuntimeDefault
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX2
                operator: In
                values:
                - 'true'
            - matchExpressions:
              - key: feature.node.kubernetes.io/cpu-model.vendor_id
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AESNI
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX2
                operator: DoesNotExist
              - key: feature.node.kubernetes.io/cpu-cpuid.ASIMD
                operator: DoesNotExist
          preferredDuringSchedulingIgnoredDuringExecution:
          - weight: 50
            preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AMXBF16
                operator: In
                values:
                - 'true'
          - weight: 40
            preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX512BF16
                operator: In
                values:
                - 'true'
          - weight: 30
            preference:
              matchExpressions:
              - key: feature.node.kubernetes.io/cpu-cpuid.AVX512F
                operator: In
                values:
                - 'true'
        podAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
          - labelSelector:
              matchLabels:
                claim.cpuinference.dev/plain-cache: mounted
            topologyKey: kubernetes.io/hostname
      schedulerName: default-scheduler
      enableServiceLinks: false
  strategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  revisionHistoryLimit: 2
  progressDeadlineSeconds: 21600
