"""The names that columns of bars go by."""

from ...tables.table import Vocabulary
from ..panel import PRICES

VOCABULARY = Vocabulary(
    {
        "date": "date,day date,trade date,trading day,observation date,"
        "日期,交易日期,交易日,日付,年月日,날짜,일자,дата",
        "time": "time,datetime,timestamp,open time,date time,gmt time,local time,"
        "时间,時間,交易时间,時刻,日時,시간,일시,время",
        "symbol": "symbol,ticker,tic,pair",
        "open": "open,open price,opening price,"
        "开盘,开盘价,開盤,開盤價,始値,시가,открытие,откр,цена открытия",
        "high": "high,high price,最高,最高价,最高價,高値,고가,максимум,макс",
        "low": "low,low price,最低,最低价,最低價,安値,저가,минимум,мин",
        "close": "close,close price,close last,closing price,"
        "收盘,收盘价,收盤,收盤價,終値,종가,закрытие,закр,цена закрытия",
        "adj_close": "adj close,adjusted close,close adj,close adjusted,adj close price,"
        "adjusted close price,adjusted closing price,adjustment close,"
        "复权收盘价,調整後終値,終値調整値,수정종가",
        "volume": "volume,vol,成交量,成交股數,出来高,売買高,거래량,объём",
        # Not "Dividends" and "Stock Splits", which prices may already include: see basis.py.
        "dividend": "dividend,div cash,dividend amount",
        "split": "split,split factor,split coefficient",
    },
    # The European languages are those of Stooq's and Investing.com's national sites.
    stand_ins={
        "time": "datum,data,fecha,dates,unix timestamp,unix,index,level 0,t,ts event,"
        "time open,start time,period start,time period start,begin",
        "open": "eröffnung,eröffn,ouverture,ouv,apertura,abertura,otwarcie,"
        "price open,px open,opening,開市",
        "high": "hoch,plus haut,máximo,máxima,massimo,najwyższy,"
        "price high,px high,highest price,day high,高",
        "low": "tief,plus bas,mínimo,mínima,minimo,najniższy,"
        "price low,px low,lowest price,day low,低",
        "close": "price,last,last price,schluss,schlusskurs,zuletzt,clôture,dernier,cierre,"
        "último,chiusura,fechamento,zamknięcie,price close,px last,closing,收市,цена",
        "volume": "real volume,volume from,volumen,wolumen,"
        "volume traded,traded volume,total volume,px volume,shares traded,交易量",
    },
)
NUMBERS = (*PRICES, "adj_close", "volume", "dividend", "split")
