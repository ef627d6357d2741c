// The book's JupyterLab extension. It changes how a notebook is shown, and never what
// is in it. It imports nothing, so it needs no build, and nobody needs Node.
(() => {
  const WIDGET_VIEW = "application/vnd.jupyter.widget-view+json";
  const HTML = "text/html";
  const SVG = "image/svg+xml";
  const PICTURE = "application/vnd.minikernels.picture";
  const OUR_SVG = /^<svg [^>]* color="#222" role="img"/; // As any edition writes it.
  const UNSTARTED_BAR = /\[00:00(<\?)?, \?\w+\/s\]/; // As tqdm writes it.
  const CPP = "text/x-c++src";
  // A project has its CUDA in a string. It stays Python, whose indents C++ would spoil.
  const CUDA_CELL = /^\s*%%(?!.*""").*(__global__|__device__|<<<|\bcuda[A-Z])/s;
  const ROOM_FOR_SIDEBAR = 1280; // In pixels, with a whole picture beside it.

  // A widget ends with its kernel, but its view is saved with the notebook. Where a
  // still is stored beside such a view, show that.
  function showStills(rendermime, session) {
    const preferred = rendermime.preferredMimeType.bind(rendermime);
    rendermime.preferredMimeType = (bundle, safe) => {
      const { [WIDGET_VIEW]: view, ...still } = bundle;
      const isLive = view && session.session?.kernel?.hasComm(view.model_id);
      if (isLive) return preferred(bundle, safe);
      // A download's progress bar has nothing left to say.
      if (view && UNSTARTED_BAR.test(still["text/plain"])) return undefined;
      if (!(HTML in still || SVG in still)) return preferred(bundle, safe);
      return OUR_SVG.test(still[SVG]) ? PICTURE : preferred(still, safe);
    };
    rendermime.addFactory({
      safe: true,
      mimeTypes: [PICTURE],
      createRenderer: () => pictureRenderer(rendermime),
    });
  }

  // An untrusted notebook shows no SVG output, but it does show an <img>, in which no
  // script can run. The <img> also shrinks to fit the page.
  function pictureRenderer(rendermime) {
    const renderer = rendermime.createRenderer(HTML);
    const render = renderer.renderModel.bind(renderer);
    renderer.renderModel = ({ data }) => {
      const image = document.createElement("img");
      image.alt = data["text/plain"] ?? "";
      image.src = `data:${SVG},${encodeURIComponent(data[SVG])}`;
      const html = { [HTML]: image.outerHTML };
      return render({ trusted: false, data: html, metadata: {} });
    };
    return renderer;
  }

  function colourCuda(notebook, cells) {
    function colour(cell) {
      const isCuda = CUDA_CELL.test(cell.sharedModel.getSource());
      if (isCuda) cell.mimeType = CPP;
      else if (cell.mimeType === CPP) cell.mimeType = notebook.codeMimetype;
    }
    function watch(cell) {
      if (cell.type !== "code") return;
      cell.contentChanged.connect(colour);
      // The notebook gives every cell the kernel's language when a kernel starts.
      cell.mimeTypeChanged.connect(colour);
      colour(cell);
    }
    Array.from(cells).forEach(watch);
    cells.changed.connect((_, change) => change.newValues.forEach(watch));
  }

  function activate(app) {
    app.docRegistry.addWidgetExtension("Notebook", {
      createNew({ content: notebook }, context) {
        showStills(notebook.rendermime, context.sessionContext);
        context.ready.then(() => colourCuda(notebook, context.model.cells));
      },
    });
    app.restored.then(() => {
      if (window.innerWidth < ROOM_FOR_SIDEBAR) app.shell.collapseLeft();
    });
  }

  // JupyterLab loads an extension as a container of webpack's module federation.
  const plugin = { id: "minikernels:book", autoStart: true, activate };
  window._JUPYTERLAB ??= {};
  window._JUPYTERLAB.minikernels = {
    init() {},
    get: async () => () => ({ __esModule: true, default: plugin }),
  };
})();
